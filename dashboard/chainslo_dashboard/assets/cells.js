// AG Grid's cell renderers. React sets every string here as text.
(() => {
  const element = (...given) => React.createElement(...given);

  // Draws the server's `dash.html` components directly, so that grids look like the other tables.
  function drawn(node, key) {
    if (Array.isArray(node)) return node.map(drawn);
    if (!node?.type) return node;
    const { children, ...props } = node.props;
    return element(node.type.toLowerCase(), { ...props, key }, drawn(children));
  }

  // The waterfall has up to thousands of rows, so they come as plain values.
  const address = (changes) => {
    const query = new URLSearchParams(location.search);
    changes(query);
    return `${location.pathname}?${query}`;
  };

  function toggle(row) {
    if (row.open === null) return element("span", { className: "toggle" });
    const href = address((query) => {
      const flipped = new Set(query.getAll("flip"));
      if (!flipped.delete(row.key)) flipped.add(row.key);
      query.delete("flip");
      flipped.forEach((key) => query.append("flip", key));
    });
    return element("a", {
      href,
      className: `toggle ${row.kind === "fold" ? "row-link" : ""}`,
      "aria-expanded": row.open,
      "aria-label": row.open ? "Fold" : "Unfold",
    });
  }

  function SpanName({ data: row }) {
    const selectable = !["fold", "pause"].includes(row.kind);
    const name = { className: "name", title: row.name };
    if (selectable) {
      name.href = address((query) => query.set("span", row.key));
      name.className += " row-link";
    }
    return element(
      "div",
      { className: `span-name ${row.kind}`, style: { "--depth": row.depth } },
      toggle(row),
      row.outcome && element("span", { className: `outcome is-${row.outcome}`, title: row.outcome }),
      row.tag && element("span", { className: "kind" }, row.tag),
      element(selectable ? "a" : "span", name, row.name),
      row.remark && element("span", { className: "remark", title: row.remark }, row.remark),
    );
  }

  function SpanBar({ data: row }) {
    if (row.kind === "pause") return element("div", { className: "span-track pause" });
    const style = { "--start": row.start, "--width": row.width };
    const bar = element("span", { className: `${row.kind} is-${row.outcome}`, style });
    return element("div", { className: "span-track" }, bar);
  }

  // Tab goes from link to link, as on the rest of the page, so the grid must not see it.
  addEventListener(
    "keydown",
    (event) => event.key === "Tab" && event.target.closest(".grid") && event.stopPropagation(),
    true,
  );

  window.dashAgGridComponentFunctions = {
    Cell: ({ value }) => element("div", { className: "cell" }, drawn(value)),
    SpanName,
    SpanBar,
  };
})();
