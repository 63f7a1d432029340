-- Decides each span's part in its run, in the SDK's words.
SELECT
    * EXCEPT awaited_ids,
    awaited_ids[first_open] AS awaited_root_id,
    arrayMap(
        (self, run, heir, owner, kind, name, outcome, owner_kind, owner_name, owner_heir) ->
        multiIf(
            self = run AND self != first_open, 'attempt',
            heir != 0 OR kind IN ('group', 'runner'), 'other',
            -- The usage is on the span around it.
            kind = 'model' AND owner_kind = 'model' AND owner_heir = 0 AND outcome = 'completed',
                'other',
            kind != 'agent', kind,
            -- Frameworks open several spans for one agent.
            name = owner_name AND owner_kind IN ('agent', 'step'), 'other',
            self = owner_heir AND owner = run AND owner != first_open, 'other',
            'step'
        ),
        selves, runs, heirs, owners, kinds, names, outcomes,
        kinds[owners], names[owners], heirs[owners]
    ) AS parts
FROM ($previous)
