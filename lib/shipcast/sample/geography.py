"""Where the sample network's customers live and where its buildings stand."""

from functools import cache

import numpy as np
import pandas as pd
import zipcodes

# Residents in millions (2020 US Census), for the contiguous states.
_RESIDENTS_BY_REGION = {
    "Northeast": "CT 3.6 MA 7.0 ME 1.4 NH 1.4 NJ 9.3 NY 20.2 PA 13.0 RI 1.1 VT 0.6",
    "Mid-Atlantic": "DC 0.7 DE 1.0 MD 6.2 NC 10.4 VA 8.6 WV 1.8",
    "Southeast": "AL 5.0 FL 21.5 GA 10.7 MS 3.0 SC 5.1 TN 6.9",
    "Great Lakes": "IL 12.8 IN 6.8 KY 4.5 MI 10.1 OH 11.8 WI 5.9",
    "Plains": "IA 3.2 KS 2.9 MN 5.7 MO 6.2 ND 0.8 NE 2.0 SD 0.9",
    "South Central": "AR 3.0 LA 4.7 OK 4.0 TX 29.1",
    "Mountain": "AZ 7.2 CO 5.8 ID 1.8 MT 1.1 NM 2.1 NV 3.1 UT 3.3 WY 0.6",
    "Pacific": "CA 39.5 OR 4.2 WA 7.7",
}

# Invented buildings, named after a nearby airport.
_SITES = """
ABE1 18106 ABQ1 87121 ALB1 12205 ATL1 30336 ATL2 30024 AUS1 78660 BDL1 06095 BHM1 35022 BNA1 37090 BOI1 83687
BOS1 01801 BUF1 14225 BWI1 21224 CAE1 29172 CLE1 44128 CLT1 28214 CMH1 43125 CVG1 41048 DEN1 80019 DFW1 75019
DFW2 76177 DSM1 50313 DTW1 48174 ELP1 79928 EWR1 07114 EWR2 08512 FAT1 93725 GRR1 49512 HOU1 77032 HOU2 77423
IAD1 20166 IND1 46168 JAX1 32218 JFK1 11714 LAS1 89115 LAX1 90810 LIT1 72206 MCI1 66111 MCO1 32824 MDW1 60433
MDW2 60007 MEM1 38118 MIA1 33054 MSP1 55379 MSY1 70123 OAK1 94560 OKC1 73159 ONT1 91761 PDX1 97060 PHL1 08085
PHX1 85043 PIT1 15126 RDU1 27529 RIC1 23836 SAN1 92154 SAT1 78154 SEA1 98032 SLC1 84116 SMF1 95837 STL1 62025
"""
SPARE_SITE = ("MKE9", "53209")


def _pairs(text: str) -> dict[str, str]:
    words = text.split()
    return dict(zip(words[::2], words[1::2], strict=True))


@cache
def customer_zips() -> pd.DataFrame:
    """Real zips, each with its share of demand: a state's residents, spread by how closely its zips crowd."""
    states = pd.DataFrame(
        [
            (state, region, float(millions))
            for region, text in _RESIDENTS_BY_REGION.items()
            for state, millions in _pairs(text).items()
        ],
        columns=["state", "region", "residents"],
    )
    listed = pd.DataFrame(zipcodes.list_all()).rename(columns={"zip_code": "zip", "long": "lon"})
    listed = listed.astype({"lat": float, "lon": float}).query("active and lat != 0").merge(states, on="state")
    crowding = listed.groupby([listed.lat // 0.25, listed.lon // 0.25]).zip.transform("size")
    zips = listed.assign(pull=crowding.clip(upper=30)).query("zip_code_type == 'STANDARD'")
    residents = zips.residents * zips.pull / zips.groupby("state").pull.transform("sum")
    zips = zips.assign(share=residents / residents.sum())
    return zips[["zip", "lat", "lon", "region", "share"]].sort_values("zip", ignore_index=True)


def buildings() -> pd.DataFrame:
    """Every site. The last is the spare, which ships only in a what-if."""
    sites = pd.DataFrame([*_pairs(_SITES).items(), SPARE_SITE], columns=["fc", "zip"])
    return sites.merge(customer_zips().drop(columns="share"), on="zip", how="left", validate="1:1")


def miles_between(origins: pd.DataFrame, destinations: pd.DataFrame) -> np.ndarray:
    lat_a, lon_a = (np.radians(origins[name].to_numpy())[:, None] for name in ("lat", "lon"))
    lat_b, lon_b = (np.radians(destinations[name].to_numpy())[None, :] for name in ("lat", "lon"))
    cosine = np.sin(lat_a) * np.sin(lat_b) + np.cos(lat_a) * np.cos(lat_b) * np.cos(lon_a - lon_b)
    return 3958.8 * np.arccos(cosine.clip(-1, 1))
