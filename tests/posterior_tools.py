def draws(run, name):
    return run.to_datatree()["posterior"][name].values


def assert_exact(run, log_evidence, **means):
    assert run.warnings == []
    assert abs(run.log_evidence - log_evidence) <= min(3 * run.log_evidence_error + 1e-9, 0.1)
    for name, mean in means.items():
        assert abs(run.summary[name]["mean"] - mean) < 3 * run.summary[name]["mcse"]
