from tests.service.conftest import errors, folder, idle_repo

__all__ = ["errors", "folder", "idle_repo"]
