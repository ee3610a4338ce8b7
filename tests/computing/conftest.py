from tests.editing.conftest import dataset, folder, original  # noqa: F401
