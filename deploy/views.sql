-- Views for Spark SQL, Databricks SQL and DuckDB. Run them in the schema that holds Shipcast's tables.
-- They read node_drain_history through runs, so a run that died or is still publishing never shows.

-- The run that each current scenario comes from.
CREATE OR REPLACE VIEW current_runs AS
SELECT scenario, run_id, finished_at, model_version, basis
FROM (
    SELECT published.scenario, runs.run_id, runs.finished_at, runs.model_version, runs.basis,
        row_number() OVER (PARTITION BY published.scenario ORDER BY runs.finished_at DESC) AS age
    FROM (SELECT DISTINCT scenario, run_id FROM node_drain_history) AS published
    JOIN runs ON runs.run_id = published.run_id AND runs.status = 'succeeded'
) AS ranked
WHERE age = 1 AND scenario IN (SELECT scenario FROM node_drain);

-- node_drain, as the last finished runs left it.
CREATE OR REPLACE VIEW current_drain AS
SELECT history.*, current_runs.basis
FROM node_drain_history AS history
JOIN current_runs ON current_runs.scenario = history.scenario AND current_runs.run_id = history.run_id;

-- Each FC's week. Quantiles do not add up: the table node_drain_weekly has a week's interval.
CREATE OR REPLACE VIEW weekly_drain AS
SELECT scenario, week, fc, run_id,
    count(*) AS days,
    sum(expected_units) AS expected_units,
    CASE WHEN count(daily_capacity) = count(*) THEN sum(daily_capacity) END AS capacity,
    CASE WHEN count(daily_capacity) = count(*) THEN sum(expected_units) / nullif(sum(daily_capacity), 0) END AS utilization
FROM current_drain
GROUP BY scenario, week, fc, run_id;

-- Each what-if beside base, where both rest on the same model and inputs.
CREATE OR REPLACE VIEW scenario_against_base AS
SELECT what_if.scenario, what_if.date, what_if.fc,
    what_if.expected_units,
    coalesce(base.expected_units, 0) AS base_units,
    what_if.expected_units - coalesce(base.expected_units, 0) AS change_units
FROM current_drain AS what_if
JOIN current_runs AS base_run ON base_run.scenario = 'base' AND base_run.basis = what_if.basis
LEFT JOIN current_drain AS base ON base.scenario = 'base' AND base.date = what_if.date AND base.fc = what_if.fc
WHERE what_if.scenario <> 'base';

-- FC-days above 90% of capacity.
CREATE OR REPLACE VIEW near_capacity AS
SELECT scenario, date, fc, expected_units, daily_capacity, utilization, unconstrained_units, backlog_units, run_id
FROM current_drain
WHERE utilization > 0.9;

-- When each scenario was last forecast, and the days that it covers.
CREATE OR REPLACE VIEW forecast_freshness AS
SELECT scenario, run_id, finished_at, model_version, first_day, last_day,
    finished_at < current_timestamp - INTERVAL 36 HOURS AS is_stale
FROM current_runs
JOIN (SELECT scenario, min(date) AS first_day, max(date) AS last_day FROM current_drain GROUP BY scenario) AS days
USING (scenario);
