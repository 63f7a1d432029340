-- For each judged run and each step that it reached: how it ended. `Fate` explains the words.
WITH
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
        SELECT DISTINCT chain, stopped_at, sibling.name FROM current_runs
        ARRAY JOIN steps AS sibling
        WHERE $selected AND verdict = 'bad' AND outcome = 'failed'
            AND has(steps.name, stopped_at)
            AND sibling.end_offset > steps.end_offset[indexOf(steps.name, stopped_at)]
    ),
    (path, outer_path) -> startsWith(concat(path, '/'), concat(outer_path, '/')) AS within,
    (a, b) -> within(a, b) OR within(b, a) AS nested,
    seconds -> toInt16(floor(2 * log2(greatest(seconds, 0.001)))) AS half_octave,

    judged AS (
        WITH
            if(verdict = 'bad', toString(stopped_at), '') AS stop,
            indexOf(steps.name, stop) AS stop_index,
            splitByChar('/', stop) AS segments,
            arrayMap(
                depth -> arrayStringConcat(arraySlice(segments, 1, depth), '/'),
                arrayEnumerate(segments)
            ) AS stop_paths,
            steps.start_offset[stop_index] AS stop_start,
            toFloat32(dateDiff('microsecond', started_at, attempts.started_at[-1]) / 1e6) AS resumed_at,
            arrayMap(
                step -> CAST(
                    (
                        step.name,
                        step.outcome,
                        least(
                            greatest(
                                step.executions - step.failures
                                    + (step.outcome IN ('failed', 'limited')),
                                1
                            ),
                            $MAX_VISITS
                        ),
                        step.start_offset,
                        step.end_offset,
                        half_octave(step.seconds / greatest(step.executions, 1))
                    ),
                    '$VISIT'
                ),
                steps
            ) AS entered
        SELECT
            chain,
            verdict,
            outcome,
            -- A step that was only due has no entry, and nor have those around a killed one.
            arrayConcat(entered, arrayMap(
                path -> CAST((path, '', 1, 0, 0, 0), '$VISIT'),
                arrayFilter(path -> path != '' AND NOT has(steps.name, path), stop_paths)
            )) AS reached,
            arraySlice(
                arrayFilter(
                    step -> step.name = stop OR (
                        outcome IN ('failed', 'limited') AND stop_index > 0
                        AND step.ending IN ('failed', 'limited')
                        AND step.end >= resumed_at AND step.end > stop_start
                        AND NOT nested(step.name, stop)
                        AND (chain, step.name) NOT IN tolerated
                    ),
                    arraySlice(reached, 1, if(stop = '', 0, length(reached)))
                ),
                1,
                $MAX_SIBLINGS
            ) AS fatal,
            arraySlice(
                arrayFilter(
                    step -> step.ending IN ('cancelled', 'abandoned')
                        AND step.end >= resumed_at AND step.end > stop_start
                        AND NOT nested(step.name, stop),
                    arraySlice(reached, 1, if(stop = '', 0, length(reached)))
                ),
                1,
                $MAX_SIBLINGS
            ) AS cut_short
        FROM current_runs
        WHERE $selected AND verdict IN ('good', 'bad')
    ),

    arrayExists(other -> within(other.name, here.name), fatal) AS broke,
    arrayFilter(other -> NOT nested(other.name, here.name), fatal) AS rivals
SELECT
    chain,
    here.name AS step,
    here.visits AS visits,
    multiIf(
        verdict = 'good', 'good',
        broke AND outcome = 'incomplete', 'missed',
        broke AND notEmpty(rivals), 'broke_too',
        broke, 'broke',
        outcome = 'incomplete', 'lost_later',
        here.ending IN ('cancelled', 'abandoned'), 'cut_short',
        arrayExists(
            rival -> rival.ending NOT IN ('', 'completed') AND (
                -- Only the first start is kept, which says nothing of a loop's last round.
                if(rival.visits = 1, rival.start, rival.end) < here.end
                OR (chain, here.name, rival.name) IN siblings
            ),
            rivals
        ), 'lost_beside',
        'lost_later'
    ) AS fate,
    here.lasted AS lasted,
    arraySort(arrayMap(
        other -> (other.name, other.lasted),
        arrayFilter(other -> fate = 'broke' AND NOT within(other.name, here.name), cut_short)
    )) AS unfinished
FROM judged
ARRAY JOIN reached AS here
