-- For each judged run and each step that it reached: how it ended. `Fate` explains the words.
-- It goes in stages because ClickHouse plans an alias anew at each use.
WITH
    (path, outer_path) -> startsWith(concat(path, '/'), concat(outer_path, '/')) AS within,
    (a, b) -> within(a, b) OR within(b, a) AS nested,
    (a, b) -> arraySort([toString(a), toString(b)]) AS pair,

    -- Steps whose failure the chain survives at least as often as not.
    tolerated AS (
        SELECT chain, name FROM current_runs
        ARRAY JOIN arrayFilter(
            (path, ending) -> if(verdict = 'good', ending IN ('failed', 'limited'), path = stopped_at),
            steps.name, steps.outcome
        ) AS name
        WHERE $selected AND verdict IN ('good', 'bad')
        GROUP BY chain, name
        HAVING countIf(verdict = 'good') >= countIf(verdict = 'bad')
    ),
    -- A step that goes on after another has ended the run runs beside it, however brief both are.
    siblings AS (
        SELECT DISTINCT chain, pair(stopped_at, name) FROM current_runs
        ARRAY JOIN arrayFilter(
            (path, path_end, stop_end) -> path_end > stop_end,
            steps.name,
            steps.end_offset,
            arrayWithConstant(length(steps.name), steps.end_offset[indexOf(steps.name, stopped_at)])
        ) AS name
        WHERE $selected AND verdict = 'bad' AND outcome = 'failed' AND has(steps.name, stopped_at)
    ),

    judged AS (
        SELECT
            chain, verdict, outcome,
            if(verdict = 'bad', toString(stopped_at), '') AS stop,
            splitByChar('/', stop) AS segments,
            -- Nothing runs beside a step that never began, or in an earlier attempt.
            if(
                has(steps.name, stop),
                toFloat32(dateDiff('microsecond', started_at, attempts.started_at[-1]) / 1e6),
                inf
            ) AS not_before,
            steps.start_offset[indexOf(steps.name, stop)] AS stop_start,
            CAST(
                arrayMap(
                    step -> (
                        step.name,
                        step.outcome,
                        clamp(
                            step.executions - step.failures
                                + (step.outcome IN ('failed', 'limited')),
                            1,
                            $MAX_VISITS
                        ),
                        step.start_offset,
                        step.end_offset,
                        floor(2 * log2(greatest(step.seconds / greatest(step.executions, 1), 0.001)))
                    ),
                    steps
                ),
                'Array($VISIT)'
            ) AS entered
        FROM current_runs
        WHERE $selected AND verdict IN ('good', 'bad')
    ),
    traced AS (
        SELECT
            chain, verdict, outcome, stop,
            -- A step that was only due has no entry, and nor have those around a killed one.
            arrayConcat(entered, arrayMap(
                path -> CAST((path, '', 1, 0, 0, 0), '$VISIT'),
                arrayFilter(
                    prefix -> prefix != '' AND NOT has(entered.name, prefix),
                    arrayMap(
                        depth -> arrayStringConcat(arraySlice(segments, 1, depth), '/'),
                        arrayEnumerate(segments)
                    )
                )
            )) AS reached,
            arraySlice(
                arrayFilter(
                    step -> step.ending != 'completed' AND step.end > not_before
                        AND (step.end > stop_start OR (chain, pair(step.name, stop)) IN siblings)
                        AND NOT nested(step.name, stop),
                    entered
                ),
                1,
                $MAX_SIBLINGS
            ) AS beside
        FROM judged
    ),
    blamed AS (
        SELECT
            chain, verdict, outcome, reached,
            arrayConcat(
                arrayFilter(step -> step.name = stop, reached),
                arrayFilter(
                    step -> outcome IN ('failed', 'limited') AND step.ending IN ('failed', 'limited')
                        AND (chain, step.name) NOT IN tolerated,
                    beside
                )
            ) AS fatal,
            arrayFilter(step -> step.ending IN ('cancelled', 'abandoned'), beside) AS cut_short
        FROM traced
    ),
    visited AS (
        SELECT
            chain, verdict, outcome, here, cut_short,
            arrayExists(other -> within(other.name, here.name), fatal) AS broke,
            arrayFilter(other -> NOT nested(other.name, here.name), fatal) AS rivals
        FROM blamed
        ARRAY JOIN reached AS here
    )
SELECT
    chain,
    here.name AS step,
    here.visits AS visits,
    multiIf(
        verdict = 'good', 'good',
        outcome = 'incomplete', if(broke, 'missed', 'lost_later'),
        broke, if(empty(rivals), 'broke', 'broke_too'),
        here.ending IN ('cancelled', 'abandoned'), 'cut_short',
        arrayExists(
            rival -> rival.ending NOT IN ('', 'completed') AND (
                -- Only the first start is kept, which says nothing of a loop's last round.
                if(rival.visits = 1, rival.start, rival.end) < here.end
                OR (chain, pair(here.name, rival.name)) IN siblings
            ),
            rivals
        ), 'lost_beside',
        'lost_later'
    ) AS fate,
    here.lasted AS lasted,
    arraySort(arrayMap(
        other -> (other.name, other.lasted),
        arrayFilter(other -> broke AND NOT within(other.name, here.name), cut_short)
    )) AS unfinished
FROM visited
