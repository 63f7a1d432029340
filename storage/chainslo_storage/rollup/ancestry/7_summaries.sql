-- Gathers what a run's own row needs from the spans in it, and turns the arrays back into rows.
WITH
    arrayFilter(
        (self, part, outcome, handled, run_outcome, flags, from_last) -> if(
            run_outcome IN ('failed', 'cancelled'),
            (outcome = run_outcome OR (outcome = 'waiting' AND run_outcome = 'cancelled'))
                AND NOT handled AND part != 'attempt',
            -- Frameworks return normally when the last answer is blocked.
            part = 'model' AND from_last = 1 AND bitAnd(flags, $BLOCKED + $SIDE_CALL) = $BLOCKED
        ),
        selves, parts, outcomes, walk.3, outcomes[runs], flag_sets,
        arrayReverse(arrayEnumerateUniq(arrayReverse(runs), arrayReverse(parts)))
    ) AS suspects,
    -- The error that ended a run is unhandled, most likely of the root's type, and began last.
    arrayReverseSort(arrayMap(
        (self, run, error, run_error, start, path) ->
            (run, error.1 = run_error.1, start, length(path), self),
        selves, runs, errors, errors[runs], starts, walk.2
    )[suspects]) AS ranked
SELECT
    trace_id,
    span_id,
    part,
    path,
    culprit,
    own_chain,
    conversation,
    wrapper_fingerprint,
    self = first_open AS opens,
    multiIf(run = first_run, 0, run = first_open, awaited_root_id, root_span_id) AS root_id,
    awaited_root_id,
    open_chain,
    open_until_ns
FROM (
    SELECT
        trace_id, ids, selves, runs, parts, first_open, awaited_root_id,
        walk.2 AS paths,
        arrayFirst(run -> run != 0, runs) AS first_run,
        ids[runs] AS root_span_ids,
        arrayZip(paths, errors, outcomes)[ranked.5[positions(ranked.1, selves)]] AS culprits,
        chains[arrayMap((self, heir) -> if(heir = 0, self, heir), selves, heirs)] AS own_chains,
        fingerprints[arrayMap((owner, heir) -> if(heir = 0, 0, owner), owners, heirs[owners])]
            AS wrapper_fingerprints,
        conversations[positions(
            arrayMap((run, id) -> if(id = '', 0, run), runs, conversations), selves
        )] AS run_conversations,
        -- On a span that could be a run, `chain` is its own name, not that of the run around it.
        arrayFirst(
            (chain, run, kind) -> chain != '' AND run = first_open
                AND kind IN ('step', 'model', 'tool'),
            chains, runs, kinds
        ) AS open_chain,
        arrayMax((run, end) -> if(run = first_open, end, 0), runs, ends) AS open_until_ns
    FROM ($previous)
)
ARRAY JOIN
    ids AS span_id, selves AS self, runs AS run, parts AS part, paths AS path,
    root_span_ids AS root_span_id, culprits AS culprit, own_chains AS own_chain,
    wrapper_fingerprints AS wrapper_fingerprint, run_conversations AS conversation
WHERE run != 0
