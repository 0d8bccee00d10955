// A figure's axes as the reader has set them: each one's zoom and scale, which are kept in the address.
const axes = (() => {
  const NAMES = ["xaxis", "yaxis"];

  // A report has no address of its own, and starts from the one that it was made from.
  function read(kind) {
    try {
      const text = new URL(location).searchParams.get(kind) ?? new URLSearchParams(document.body.dataset.query).get(kind);
      return Object(JSON.parse(text));
    } catch {
      return {};
    }
  }

  function write(kind, id, axis, value) {
    const all = read(kind);
    const url = new URL(location);
    url.searchParams.set(kind, JSON.stringify({ ...all, [id]: { ...all[id], [axis]: value } }));
    history.replaceState(null, "", url);
  }

  // Cells and names have places, and no scale.
  const hasScale = (axis) => Boolean(axis) && axis.visible !== false && axis.type !== "category" && Boolean(axis.type || !axis.tickvals);
  const isLog = (figure, axis) => (read("scale")[figure.id]?.[axis] ?? figure.layout[axis].type) === "log";

  // The figure with its scales and zooms, and how many of its points a log axis cannot show.
  function applied(figure) {
    const { data, layout } = structuredClone(figure);
    let hidden = 0;
    for (const name of NAMES) {
      const [axis, letter] = [(layout[name] ??= {}), name[0]];
      const traces = data.filter((trace) => trace[letter] && !trace[name]);
      if (hasScale(figure.layout[name]) && isLog(figure, name) !== (axis.type === "log")) {
        // On a log axis, 0 has a place of its own below the rest.
        const zero = axis.type === "log" && axis.ticktext?.[0] === "0" ? axis.tickvals[0] : 0;
        for (const trace of traces) trace[letter] = trace[letter].map((value) => (value === zero ? 0 : value));
        for (const key of ["range", "tickvals", "ticktext"]) delete axis[key];
        axis.type = axis.type === "log" ? "linear" : "log";
        const points = traces.filter((trace) => !trace.fill).flatMap((trace) => trace[letter]);
        if (axis.type === "log") hidden += points.filter((value) => value !== null && value <= 0).length;
      }
      const range = read("zoom")[figure.id]?.[name];
      if (range) Object.assign(axis, Array.isArray(range) ? { range, autorange: false } : { range: undefined, autorange: true });
    }
    return { data, layout, hidden };
  }

  function rememberZoom(id, plot, change) {
    for (const name of NAMES.filter((each) => Object.keys(change).some((key) => key.match(`^${each}\\.(auto)?range`)))) {
      write("zoom", id, name, plot.layout[name].autorange ? "all" : plot.layout[name].range);
    }
  }

  function toggle(figure, axis) {
    write("scale", figure.id, axis, isLog(figure, axis) ? "linear" : "log");
    write("zoom", figure.id, axis, undefined);
  }

  // How many labels fit depends on the screen, the zoom and the scale, so only the drawn figure can tell.
  function thinTicks(plot) {
    for (const selector of [".xtick text", ".ytick text"]) {
      const labels = [...plot.querySelectorAll(selector)].filter((each) => !/rotate\((?!0,)/.test(each.getAttribute("transform")));
      const boxes = labels.map((each) => each.getBoundingClientRect());
      let last;
      boxes.forEach((box, at) => {
        const collides = last && box.left < last.right + 8 && last.left < box.right + 8 && box.top < last.bottom && last.top < box.bottom;
        labels[at].style.visibility = collides ? "hidden" : "";
        if (!collides) last = box;
      });
    }
  }

  return { NAMES, hasScale, isLog, applied, rememberZoom, toggle, thinTicks };
})();
