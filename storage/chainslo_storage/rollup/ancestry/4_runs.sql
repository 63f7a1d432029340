-- Gives each span its run, as the position of the run's root. Spans that await their root form
-- one open run, which goes by the position of its first piece of agent work.
--
-- An entry point does not wait for its parent, which is most likely a request that nobody
-- exports. It joins the open run only if that began first, since it may then be a delegate.
SELECT
    * EXCEPT (entered, roots),
    arrayMap(
        (self, root, awaited, entry) -> if(
            first_open != 0 AND awaited != 0 AND if(entry, root, self) >= first_open,
            first_open,
            if(entry OR awaited = 0, root, 0)
        ),
        selves, roots, awaited_ids, entered
    ) AS runs
FROM (
    SELECT
        *,
        arrayFirstIndex(
            -- A call beside an entry point is the request's own, and shows no run under way.
            (awaited, entry, kind, beside) -> awaited != 0 AND NOT entry AND kind != 'other'
                AND NOT (beside != 0 AND kind IN ('model', 'tool')),
            awaited_ids,
            entered,
            kinds,
            positions(
                arrayMap(
                    (awaited, entry, owner) -> if(entry AND owner = 0, awaited, 0),
                    awaited_ids, entered, owners
                ),
                awaited_ids
            )
        ) AS first_open
    FROM ($previous)
)
