"""The package's logger, and the warnings that qualify a run's numbers."""

import logging

from shipcast.errors import without_credentials

logger = logging.getLogger("shipcast")


class WarningLog(list[str]):
    """Deduplicated warnings. Each is logged when it is added, and saved with the run."""

    def __init__(self, quiet: bool = False) -> None:
        self._level = logging.DEBUG if quiet else logging.WARNING

    def add(self, warning: str) -> None:
        warning = without_credentials(warning)
        if warning not in self:
            logger.log(self._level, warning)
            self.append(warning)
