"""Points a Python environment's editable installs from the checkout into the slot, as Python starts.

The environment may lie outside the checkout and serve every slot, so none of its files can be changed.
"""

import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
SLOT = os.path.splitext(HERE)[0]
CHECKOUT = os.environ.get("PAR5_CHECKOUT", SLOT)


def is_within(path: str, folder: str) -> bool:
    return (os.path.realpath(path) + os.sep).startswith(os.path.realpath(folder) + os.sep)


def point(value: object) -> object:
    if isinstance(value, dict):
        return {key: point(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [point(inner) for inner in value]
    if not isinstance(value, str) or not os.path.isabs(value) or not is_within(value, CHECKOUT):
        return value
    # Python itself may lie in the checkout, and so may the slots.
    if any(is_within(value, own) and is_within(own, CHECKOUT) for own in (sys.prefix, sys.base_prefix, SLOT)):
        return value
    return os.path.normpath(os.path.join(SLOT, os.path.relpath(os.path.realpath(value), CHECKOUT)))


def point_installs() -> None:
    chosen = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    sys.path[:] = [entry if entry in chosen else point(entry) for entry in sys.path if entry != HERE]
    # An install that needs more than a folder on the path adds a finder, with a table of the packages' places.
    for finder in sys.meta_path:
        module = sys.modules.get(getattr(finder, "__module__", ""))
        for holder in (finder, module) if "editable" in getattr(module, "__name__", "") else ():
            for name, table in list(vars(holder).items()):
                if isinstance(table, dict) and not name.startswith("__"):
                    table.update(point(table))


def run_the_hidden_one() -> None:
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError:
        sys.modules["sitecustomize"] = ours


point_installs()
run_the_hidden_one()
