from collections import defaultdict


def pytest_addoption(parser):
    parser.addoption("--cases", type=int, metavar="N", help="run at most N evenly spread cases of each test")


def pytest_collection_modifyitems(config, items):
    if not (most := config.getoption("cases")):
        return
    tests = defaultdict(list)
    for item in items:
        tests[item.nodeid.partition("[")[0]].append(item)
    kept = {item for cases in tests.values() for item in cases[:: -(-len(cases) // most)]}
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]
