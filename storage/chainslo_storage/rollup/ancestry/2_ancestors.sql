-- Finds three ancestors of each span.
SELECT
    *,
    -- `top` is the highest that has come, and `root` the outermost that could be a run.
    CAST(
        arrayFold(
            (found, _) -> (
                found.1[found.1],
                arrayMap((outer, inner) -> if(outer = 0, inner, outer), found.2[found.1], found.2)
            ),
            rounds,
            (
                arrayMap((self, parent) -> if(parent = 0, self, parent), selves, parents),
                arrayMap(
                    (self, kind) -> if(kind IN ('agent', 'group', 'runner'), self, 0),
                    selves,
                    kinds
                )
            )
        ),
        'Tuple(top Array(UInt32), root Array(UInt32))'
    ) AS above,
    -- Its owner is the nearest that is agent work.
    arrayFold(
        (jumps, _) -> jumps[jumps],
        rounds,
        arrayMap((self, parent, kind) -> if(kind = 'other', parent, self), selves, parents, kinds)
    )[parents] AS owners
FROM ($previous)
