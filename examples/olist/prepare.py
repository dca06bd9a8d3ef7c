"""Turn Olist's public marketplace data into Shipcast's inputs, with seller states as FCs and categories as SKUs.

    python examples/olist/prepare.py FOLDER_OF_OLIST_FILES
    shipcast run examples/olist/shipcast.toml

The data is Olist's, under CC BY-NC-SA 4.0, and is not part of this project.
"""

import sys
from pathlib import Path

import pandas as pd


def prepare(source: Path, target: Path) -> None:
    def read(pattern: str) -> pd.DataFrame:
        return pd.read_csv(min(source.glob(pattern)))

    points = read("*geolocation*").rename(columns=lambda name: name.removeprefix("geolocation_"))
    # A few points lie outside Brazil.
    points = points[points.lat.between(-34, 6) & points.lng.between(-74, -32)]
    sellers = read("*sellers*")
    lines = read("*order_items*").merge(read("*_orders_*"), on="order_id").merge(read("*customers*"), on="customer_id")
    lines = lines.merge(sellers, on="seller_id").merge(read("*products*"), on="product_id")
    lines["category"] = lines.product_category_name.fillna("unknown")

    located = sellers.merge(points, left_on="seller_zip_code_prefix", right_on="zip_code_prefix")
    states = located[located.seller_state.isin(lines.seller_state)].groupby("seller_state")[["lat", "lng"]].median()
    # Olist has no stock records. A state is taken to hold a category from the month after it first sold one, which
    # uses nothing from after an order.
    first_sold = pd.to_datetime(lines.order_purchase_timestamp).groupby([lines.category, lines.seller_state]).min()
    months = pd.date_range(first_sold.min(), lines.order_purchase_timestamp.max(), freq="MS", normalize=True)
    held = pd.concat(first_sold[first_sold < month].reset_index().assign(date=month.date()) for month in months)

    target.mkdir(parents=True, exist_ok=True)
    lines.to_csv(target / "orders.csv", index=False)
    points.to_csv(target / "zips.csv", index=False)
    states.assign(region=states.index).to_csv(target / "fcs.csv")
    held[["date", "category", "seller_state"]].assign(on_hand=100_000).to_csv(target / "inventory.csv", index=False)


if __name__ == "__main__":
    prepare(Path(sys.argv[1]), Path(__file__).parent / "prepared")
