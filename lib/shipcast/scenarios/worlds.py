"""A scenario as arrays: which sites are open, their limits, and what it does to lines and stock."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from shipcast.config.scenarios import Opening, Scenario
from shipcast.dates import Horizon, to_epoch_day
from shipcast.engine.scenario import CompiledScenario
from shipcast.engine.transfers import StockTransfer
from shipcast.errors import ConfigError, InputError, suggestion
from shipcast.inputs.fcs import geocode_fcs, is_open
from shipcast.inputs.inputs import Inputs
from shipcast.inputs.zips import ZipTable
from shipcast.scenarios.vocabulary import Vocabulary, normalize_keys
from shipcast.schema.keys import normalize_key

# From a closing site and the sites that stay open, how its demand would spread over them.
TransferWeights = Callable[[int, np.ndarray], np.ndarray]


def all_sites(inputs: Inputs, scenarios: Iterable[Scenario]) -> pd.DataFrame:
    """The FCs, then one site for each distinct `opening` in the scenarios."""
    fcs = inputs.fc_network.fcs.assign(is_new=False, opening=None)
    openings = list(dict.fromkeys(opening for scenario in scenarios for opening in scenario.open))
    if not openings:
        return fcs
    new = placed_openings(openings, inputs.fc_network.zips).assign(
        is_new=True, opening=pd.Series(openings, dtype=object)
    )
    return pd.concat([fcs, new[fcs.columns]], ignore_index=True)


def placed_openings(openings: Iterable[Opening], zips: ZipTable) -> pd.DataFrame:
    try:
        return geocode_fcs(pd.DataFrame([opening.model_dump() | _open_days(opening) for opening in openings]), zips)
    except InputError as error:
        raise ConfigError(f"A scenario opens an FC that cannot be placed. {error}") from None


def _open_days(opening: Opening) -> dict[str, int | None]:
    opens = opening.opens or opening.start
    closes = to_epoch_day(opening.closes) if opening.closes else to_epoch_day(opening.end) + 1 if opening.end else None
    return {"opens": to_epoch_day(opens) if opens else None, "closes": closes}


def _find_days_off(overrides: np.ndarray, fcs: pd.DataFrame, horizon: Horizon) -> np.ndarray:
    """Return shape (days, fcs). A new FC without a row in `capacity` is off when most of the established FCs are."""
    is_new = (fcs.is_new | (fcs.opens >= horizon.first)).to_numpy()
    is_established = is_open(fcs, horizon.days) & ~is_new
    is_network_off = 2 * (is_established & (overrides == 0)).sum(axis=1) > is_established.sum(axis=1)
    return (overrides == 0) | (is_network_off[:, None] & is_new & np.isnan(overrides))


class WorldBuilder:
    def __init__(self, name: str, scenario: Scenario, inputs: Inputs, sites: pd.DataFrame, horizon: Horizon) -> None:
        self._name, self._scenario, self._sites, self._horizon = name, scenario, sites, horizon
        self._members = np.array([opening is None or opening in scenario.open for opening in sites.opening])
        keys = sites.key[self._members]
        for key in keys[keys.duplicated()]:
            raise ConfigError(f"Scenario {name} opens {key}, which exists already: give the new FC another name.")
        self._site_of = dict(zip(keys, keys.index, strict=True))
        self._is_open = is_open(sites, horizon.days) & self._members
        for closure in scenario.close:
            self._is_open[horizon.between(closure.start, closure.end), self._site(closure.fc)] = False
        is_day_off = _find_days_off(inputs.capacity.get_overrides(sites, horizon), sites, horizon)
        self._limits = self._changed(np.where(is_day_off, 0, inputs.capacity.get_capacity(sites, horizon)), is_day_off)

    def build(self, vocabulary: Vocabulary, get_weights: TransferWeights, snapshot_day: int | None) -> CompiledScenario:
        """`snapshot_day` is None without an inventory."""
        scenario, horizon = self._scenario, self._horizon
        moves = sorted(
            [*self._openings(), *self._closures(get_weights, snapshot_day or 0)], key=lambda move: move.first_day
        )
        return CompiledScenario(
            self._name,
            self._members,
            self._is_open,
            self._limits,
            np.zeros(self._limits.shape),
            [(vocabulary.filter(change, horizon), change.factor) for change in scenario.scale_demand],
            [
                (
                    vocabulary.filter(change, horizon),
                    vocabulary.options.index(normalize_key(change.to_ship_option)),
                    change.share,
                )
                for change in scenario.move_orders
            ],
            [(vocabulary.filter(change, horizon), list(map(self._site, change.fc))) for change in scenario.block],
            [vocabulary.filter(change, horizon) for change in scenario.mode_policy],
            [move for move in moves if move.first_day <= min(move.last_day, horizon.last) and snapshot_day is not None],
        )

    def _site(self, fc: str) -> int:
        (key,) = normalize_keys([fc])
        if key not in self._site_of:
            known = self._sites.fc[self._members]
            raise ConfigError(f"Scenario {self._name} names the FC {fc}{suggestion(fc, known)}, which is not in fcs.")
        return self._site_of[key]

    def _changed(self, limits: np.ndarray, days_off: np.ndarray) -> np.ndarray:
        for change in self._scenario.capacity:
            for fc in change.fc:
                site = self._site(fc)
                days = self._horizon.between(change.start, change.end) & ~days_off[:, site]
                if change.factor and np.isinf(limits[days, site]).any():
                    raise ConfigError(
                        f"Scenario {self._name} scales the capacity of {fc}, which has none: give units instead."
                    )
                limits[days, site] = limits[days, site] * change.factor if change.factor else change.units or 0
        return np.where(self._is_open, limits, 0)

    def _to(self, weights: np.ndarray) -> np.ndarray:
        return np.stack([weights, weights * self._sites.hazmat_ok.to_numpy(bool)]).astype(float)

    def _only(self, sites: Iterable[int]) -> np.ndarray:
        return np.isin(np.arange(len(self._sites)), list(sites))

    def _openings(self) -> Iterable[StockTransfer]:
        for opening in self._scenario.open:
            site = self._site(opening.fc)
            first, last = int(max(self._sites.opens[site], self._horizon.first)), self._sites.closes[site] - 1
            parts = self._to(self._only([site]))
            if opening.stock_like:
                yield StockTransfer("copy", self._site(opening.stock_like), first, last, parts, is_permanent=True)
            for fc in opening.stock_from:
                yield StockTransfer(
                    "move", self._site(fc), first, last, parts, is_permanent=True, fraction=opening.stock_share
                )

    def _closures(self, get_weights: TransferWeights, snapshot_day: int) -> Iterable[StockTransfer]:
        horizon = self._horizon
        ends: list[tuple[int, int, float, bool, list[int]]] = [
            (site, int(day), np.inf, True, [])
            for site, day in self._sites.closes[self._members].items()
            if snapshot_day <= day <= horizon.last
        ]
        for closure in self._scenario.close:
            transferred = closure.closed_stock == "transferred" or (
                not closure.closed_stock and (not closure.end or bool(closure.stock_to))
            )
            start, end = (
                to_epoch_day(closure.start) if closure.start else 0,
                to_epoch_day(closure.end) if closure.end else np.inf,
            )
            ends.append((self._site(closure.fc), start, end, transferred, list(map(self._site, closure.stock_to))))
        for site, start, end, transferred, named in ends:
            first = max(start, horizon.first)
            if first > min(end, horizon.last):
                continue
            staying = self._is_open[first - horizon.first]
            for heir in np.flatnonzero(self._only(named) & ~self._is_open[first - horizon.first :].any(axis=0)):
                raise ConfigError(f"Scenario {self._name} sends stock to {self._sites.fc[heir]}, which is closed.")
            weights = self._only([]) if not transferred else self._only(named) if named else get_weights(site, staying)
            parts = self._to(weights)
            if transferred and not named:
                parts[1] = self._to(get_weights(site, staying & self._sites.hazmat_ok.to_numpy(bool)))[1]
            yield StockTransfer(
                "move" if transferred else "strand",
                site,
                first,
                end,
                parts,
                end == np.inf,
                prefers_stocking_fcs=not named,
            )
