import os

import pytest


def pytest_collection_modifyitems(items):
    if not os.path.exists("/etc/systemd/system/tests.service"):
        for item in items:
            if item.path.parent.name == "vm":
                item.add_marker(pytest.mark.skip(reason="it changes the machine; run it with ./dev vm"))
