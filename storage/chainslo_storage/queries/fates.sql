-- For each judged run and each step that it reached: how it ended. `Fate` explains the words.
-- It goes in stages because ClickHouse plans an alias anew at each use.
WITH
    (path, outer_path) -> startsWith(concat(path, '/'), concat(outer_path, '/')) AS within,
    (a, b) -> within(a, b) OR within(b, a) AS nested,
    (of_chain, a, b) -> (toString(of_chain), toString(a), toString(b))
        IN {siblings:Array(Tuple(String, String, String))} AS are_siblings,

    judged AS (
        SELECT
            started_at, chain, verdict, outcome,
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
            started_at, chain, verdict, outcome, stop,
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
                        AND (step.end > stop_start OR are_siblings(chain, step.name, stop))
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
            started_at, chain, verdict, outcome, reached,
            arrayConcat(
                arrayFilter(step -> step.name = stop, reached),
                arrayFilter(
                    step -> outcome IN ('failed', 'limited') AND step.ending IN ('failed', 'limited')
                        AND (chain, step.name) NOT IN {tolerated:Array(Tuple(String, String))},
                    beside
                )
            ) AS fatal,
            arrayFilter(step -> step.ending IN ('cancelled', 'abandoned'), beside) AS cut_short
        FROM traced
    ),
    visited AS (
        SELECT
            started_at, chain, verdict, outcome, here, cut_short,
            arrayExists(other -> within(other.name, here.name), fatal) AS broke,
            arrayFilter(other -> NOT nested(other.name, here.name), fatal) AS rivals
        FROM blamed
        ARRAY JOIN reached AS here
    )
SELECT
    started_at,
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
                OR are_siblings(chain, here.name, rival.name)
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
