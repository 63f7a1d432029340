-- Walks down from the top: each span's step path (with a leading slash), and whether a step
-- around it succeeded, which means that any error in it was handled.
SELECT
    * EXCEPT (parents, rounds),
    CAST(
        arrayFold(
            (walked, _) -> (
                walked.1[walked.1],
                arrayMap(
                    (outer, inner) -> left(concat(outer, inner), $MAX_PATH_BYTES),
                    walked.2[walked.1],
                    walked.2
                ),
                arrayMap((outer, inner) -> outer OR inner, walked.3[walked.1], walked.3)
            ),
            rounds,
            (
                parents,
                arrayMap((part, name) -> if(part = 'step', concat('/', name), ''), parts, names),
                arrayMap(
                    (part, outcome) -> part = 'step' AND outcome = 'completed', parts, outcomes
                )
            )
        ),
        'Tuple(jump Array(UInt32), path Array(String), handled Array(UInt8))'
    ) AS walk
FROM ($previous)
