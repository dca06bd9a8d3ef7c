"""Make the sample network that the demo runs on."""

from pathlib import Path

from shipcast.errors import ConfigError, cannot_write
from shipcast.sample.files import CONFIG_NAME, HEADLINE, write_sample
from shipcast.sample.retailer import Retailer
from shipcast.warning_log import logger

_FILES = (
    "orders.parquet",
    "fcs.csv",
    "zips.parquet",
    "items.parquet",
    "inventory.parquet",
    "receipts.parquet",
    "shipments.parquet",
    "future_shipments.parquet",
    "report.html",
    "warehouse",
)


def sample_config(folder: Path) -> Path:
    """An earlier demo's files are kept with any edits, and anyone else's are never overwritten."""
    config = folder / CONFIG_NAME
    if config.is_file() and config.read_text().startswith(HEADLINE):
        return config
    for name in (CONFIG_NAME, *_FILES):
        if (folder / name).exists():
            raise ConfigError(f"{folder} already holds {name}: give the demo a folder of its own.")
    try:
        write_sample(folder, Retailer(basket_share=0.4, backlog=True), history_days=42)
    except OSError as error:
        raise cannot_write(f"the demo to {folder}", error) from error
    logger.info("Simulated a retailer's last six weeks in %s", folder)
    return config
