"""The commands. Each option is a keyword of the function of the same name in `ptmpi.api`."""

import importlib

# These are modules both here and in `ptmpi.api`.
_TOPICS = ("dynamics", "bayes", "spins", "pedigree", "boltzmann", "reject", "runs")

TOPIC_OF, COMMANDS = {}, {}
for _topic in _TOPICS:
    for _name, _command in importlib.import_module(f"{__name__}.{_topic}").COMMANDS.items():
        TOPIC_OF[_name], COMMANDS[_name] = _topic, _command
