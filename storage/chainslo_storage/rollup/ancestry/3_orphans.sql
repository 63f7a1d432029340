-- Marks the spans that hang from a parent which has not come, and those that repeat their owner.
SELECT
    * EXCEPT above,
    -- A top that has a parent is in a cycle.
    arrayMap((root, beyond) -> if(beyond = 0, root, 0), above.root, parents[above.top]) AS roots,
    arrayMap(
        (id, parent, flags) -> if(parent = 0 AND bitAnd(flags, $REMOTE_PARENT) = 0, id, 0),
        parent_ids, parents, flag_sets
    )[above.top] AS awaited_ids,
    arrayMap(flags -> bitAnd(flags, $ENTRY_POINT) != 0, flag_sets)[above.root] AS entered,
    -- A span's heir is the first child that says the same thing better.
    positions(
        arrayMap(
            (owner, kind, name, flags, owner_kind, owner_name, owner_flags) -> if(
                (kind = 'agent' AND owner_kind = 'runner')
                OR (kind = owner_kind AND (
                    (kind = 'tool' AND name = owner_name)
                    OR (kind = 'model' AND bitAnd(flags, $SIDE_CALL) = 0
                        AND bitAnd(flags, $HAS_USAGE) >= bitAnd(owner_flags, $HAS_USAGE))
                )),
                owner,
                0
            ),
            owners, kinds, names, flag_sets,
            kinds[owners], names[owners], flag_sets[owners]
        ),
        selves
    ) AS heirs
FROM ($previous)
