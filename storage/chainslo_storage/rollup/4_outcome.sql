-- Decides the outcome.
SELECT
    * EXCEPT (paused, exempt, expiries),
    -- Other producers send no heartbeats, so only `stall_after` applies to them.
    multiIf(paused, 3, latest.source = 'chainslo' AND expiries[1] <= expiries[2], 1, 2) AS timer,
    expiries[timer] AS deadline_us,
    multiIf(
        paused AND replaced_us >= latest.start, 'cancelled',
        (paused OR NOT latest.ended) AND deadline_us <= {listened_until:Int64}, 'abandoned',
        NOT latest.ended, 'running',
        latest.outcome = 'completed' AND notEmpty(missing) AND NOT exempt, 'incomplete',
        latest.outcome
    ) AS run_outcome
FROM ($previous)
