"""Four FCs and six zips: small enough to work answers out by hand."""

import numpy as np
import pandas as pd

ZIPS = pd.DataFrame(
    [
        ("07030", 40.745, -74.028, "East"),
        ("10001", 40.751, -73.997, "East"),
        ("43125", 39.855, -82.887, "Middle"),
        ("60601", 41.886, -87.622, "Middle"),
        ("90012", 34.066, -118.238, "West"),
        ("98101", 47.611, -122.334, "West"),
    ],
    columns=["zip", "lat", "lon", "region"],
)
FCS = pd.DataFrame(
    {
        "fc": ["EWR", "CMH", "Mdw", "LAX"],
        "zip": ["07030", "43125", "60601", "90012"],
        "hazmat_ok": [True, False, False, True],
    }
)
ITEMS = pd.DataFrame(
    {
        "sku": ["A", "B", "C", "FUEL"],
        "weight": [1.0, 4.0, 9.0, 2.0],
        "length": [3.0, 5.0, 9.0, 4.0],
        "width": [2.0, 8.0, 7.0, 4.0],
        "height": [1.0, 2.0, 6.0, 4.0],
        "hazmat": [False, False, False, True],
        "category": ["books", "books", "toys", "garden"],
    }
)
START = pd.Timestamp("2026-03-02")


def day(offset):
    return (START + pd.Timedelta(days=offset)).date()


def km_between(a, b):
    lat_a, lon_a, lat_b, lon_b = np.radians(
        [*ZIPS.set_index("zip").loc[a, ["lat", "lon"]], *ZIPS.set_index("zip").loc[b, ["lat", "lon"]]]
    )
    half = np.sin((lat_b - lat_a) / 2) ** 2 + np.cos(lat_a) * np.cos(lat_b) * np.sin((lon_b - lon_a) / 2) ** 2
    return 2 * 6371.0088 * np.arcsin(np.sqrt(half))


KM = pd.DataFrame([[km_between(to, fc) for fc in FCS.zip] for to in ZIPS.zip], ZIPS.zip, FCS.fc)


def random_orders(count, first_day=0, days=10, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "order_id": [f"o{seed}-{number}" for number in range(count)],
            "order_time": START + pd.to_timedelta(first_day * 86_400 + random.integers(0, days * 86_400, count), "s"),
            "zip": random.choice(ZIPS.zip, count),
            "sku": random.choice(ITEMS.sku, count),
            "ship_option": random.choice(["Ground", "Air"], count, p=[0.7, 0.3]),
            "units": random.choice([1, 2, 3], count, p=[0.8, 0.15, 0.05]),
        }
    )


def order_log(count=4000, seed=1, days=35):
    """Routed by a logit on distance, within the hazmat rule."""
    log = random_orders(count, -days, days, seed)
    appeal = -1.2 * np.log(KM.loc[log.zip].to_numpy() + 200) + np.random.default_rng(seed).gumbel(size=(count, 4))
    appeal[np.ix_(log.sku == "FUEL", ~FCS.hazmat_ok)] = -np.inf
    return log.assign(fc=FCS.fc.to_numpy()[appeal.argmax(axis=1)])


def orders(count, on=0, zip="10001", sku="A", units=1, hour=12, ship_option="Ground"):
    """Equal lines, a second apart."""
    times = START + pd.Timedelta(days=on, hours=hour) + pd.to_timedelta(np.arange(count), "s")
    names = [f"{on}-{hour}-{zip}-{sku}-{number}" for number in range(count)]
    return pd.DataFrame(
        {"order_id": names, "order_time": times, "zip": zip, "sku": sku, "ship_option": ship_option, "units": units}
    )


def inventory(on=0, sku="A", **on_hand):
    return pd.DataFrame({"date": day(on), "sku": sku, "fc": list(on_hand), "on_hand": list(on_hand.values())})


def receipts(on, sku="A", **units):
    return inventory(on, sku, **units).rename(columns={"on_hand": "units"})


def fcs_with(**capacity):
    return FCS.assign(daily_capacity=FCS.fc.map(capacity))


def write_inputs(folder, **tables):
    """CSV files and a config that names them. Returns the config's path."""
    tables = {"orders": order_log(), "fcs": FCS, "zips": ZIPS, "items": ITEMS} | tables
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    config = folder / "shipcast.toml"
    config.write_text('warehouse = "warehouse"\n[inputs]\n' + "".join(f'{name} = "{name}.csv"\n' for name in tables))
    return config


def basket_log(count=3000):
    """A third of orders have a second line, which ships with the first. The cut-off is noon. EWR rests on Sundays."""
    log = order_log(count)
    log = pd.concat([log, log.iloc[::3].assign(sku="B", units=1)], ignore_index=True)
    ready = log.order_time.dt.normalize() + pd.to_timedelta((log.order_time.dt.hour >= 12) * 1, "D")
    shipped = ready + pd.to_timedelta(((log.fc == "EWR") & (ready.dt.weekday == 6)) * 1, "D") + pd.Timedelta(hours=20)
    return log.assign(ship_time=shipped.where(shipped < START))


def delivery_truth(shipments, mode):
    """Days, the chance of on time, and cost. A truck takes a day for 1,000 km, and one more a fifth of the time."""
    km = KM.to_numpy()[KM.index.get_indexer(shipments.zip), KM.columns.get_indexer(shipments.fc)]
    days = np.where(mode == "Plane", 1, 1 + km // 1000)
    spare = shipments.promised_days.to_numpy() - days
    on_time = np.select([spare < 0, (spare == 0) & (mode == "Truck")], [0, 0.8], 1)
    return days, on_time, np.where(mode == "Plane", 9 + shipments.weight, 5 + km / 1000)


def shipment_log(count=5000, seed=2):
    """Dispatchers favour the plane for Air orders, and never fly fuel."""
    log, random = order_log(count, seed).merge(ITEMS[["sku", "weight"]]), np.random.default_rng(seed + 100)
    log["promised_days"] = np.where(log.ship_option == "Air", 1, 3)
    flown = (random.random(count) < np.where(log.ship_option == "Air", 0.7, 0.25)) & (log.sku != "FUEL")
    log["mode"] = np.where(flown, "Plane", "Truck")
    days, _, cost = delivery_truth(log, log["mode"])
    return log.assign(days=days + (~flown & (random.random(count) < 0.2)), cost=cost, profit=40.0)


DELIVERY = {
    "late_cost": 15,
    "features": {"product": ["sku", "weight"], "shipping": ["ship_option"]},
    "ship_options": {"Truck": "Ground", "Plane": "Air"},
}
