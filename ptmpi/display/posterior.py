"""A posterior's summary and evidence as text."""

from typing import Any

from ptmpi.display.tables import number, table, to_its_error


def describe_summary(result: dict[str, Any]) -> str:
    rows = [
        [
            name,
            to_its_error(row["mean"], row["mcse"]),
            number(row["sd"], ".4g"),
            number(row["mcse"], ".2g"),
            number(row["ess"], ",.0f"),
            number(row["r_hat"], ".3f"),
        ]
        for name, row in result["summary"].items()
    ]
    return (
        table(["parameter", "mean", "sd", "mcse", "ess", "r_hat"], rows, left=["parameter"])
        if rows
        else ""
    )


def describe_evidence(result: dict[str, Any]) -> str:
    value, error = result["log_evidence"], result["log_evidence_error"]
    return (
        ""
        if value is None
        else f"log evidence {to_its_error(value, error)} +- {number(error, '.2g')}"
    )
