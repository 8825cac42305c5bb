// What each slot worked on over time.

// A bar for each step. One that passed has the status of those that followed it.
function barsOf(item, attempt) {
  let status = attempt.status;
  return attempt.spans.toReversed().map(([step, slot, start, end, own]) => {
    if (own !== "running") status = own;
    const words = status === attempt.status ? endOf(attempt) : spoken(status);
    return { item, attempt, step, slot, start, end, status, words };
  });
}

// Places attempts on an axis without the long idle gaps, since a run resumed a day later would be two slivers.
function layOut() {
  const sorted = items.flatMap((item) => item.attempts.flatMap((attempt) => barsOf(item, attempt)));
  sorted.sort((a, b) => a.start - b.start);
  const gaps = [];
  let reached = sorted[0]?.start ?? 0;
  let skipped = reached;
  for (const bar of sorted) {
    if (bar.start - reached > Math.max(2000, run.elapsed_ms / 2)) {
      gaps.push({ at: reached - skipped, length: bar.start - reached });
      skipped += bar.start - reached;
    }
    reached = Math.max(reached, bar.end);
    [bar.start, bar.end] = [bar.start - skipped, bar.end - skipped];
  }
  return { bars: sorted, gaps, span: Math.max(reached - skipped, 1) };
}

function showTimeline() {
  const { bars, gaps, span } = layOut();
  $("#timeline").hidden = !bars.length;
  const slots = bars.reduce((most, bar) => Math.max(most, bar.slot), 1);
  const lane = Math.min(16, 320 / slots);
  const [canvas, left] = [$("canvas"), 26];
  const x = (ms) => left + (ms / span) * (canvas.clientWidth - left);
  canvas.style.height = `${slots * lane + 20}px`;

  function draw() {
    const styles = getComputedStyle(document.body);
    const colours = {};
    const colour = (name) => (colours[name] ??= styles.getPropertyValue(`--${name}`));
    [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${styles.fontFamily}`;
    const steps = [1, 5, 20, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 3e4, 6e4, 12e4, 3e5, 6e5, 18e5, 36e5, 216e5];
    const step = steps.find((ms) => x(ms) - left > 80) ?? span;
    for (let ms = 0; x(ms) < canvas.clientWidth - 50; ms += step) {
      pen.fillStyle = colour("line");
      pen.fillRect(x(ms), 0, 1, slots * lane + 4);
      pen.fillStyle = colour("quiet");
      pen.fillText(ms ? duration(ms) : "0", x(ms), slots * lane + 16);
    }
    for (let slot = 0; slot < slots; slot += Math.ceil(12 / lane)) pen.fillText(slot + 1, 0, slot * lane + 11);
    // What went wrong is drawn last, so that one failure among thousands still shows.
    for (const isOk of [true, false]) {
      for (const bar of bars.filter((bar) => (bar.status === "ok") === isOk)) {
        [pen.fillStyle, pen.globalAlpha] = [colour(bar.status), bar.step === "work" ? 1 : 0.55];
        const width = Math.max(x(bar.end) - x(bar.start) - 1, isOk ? 0.5 : 2);
        pen.fillRect(x(bar.start), (bar.slot - 1) * lane, width, Math.max(lane * 0.8, 1));
      }
    }
    [pen.fillStyle, pen.globalAlpha] = [colour("text"), 1];
    for (const gap of gaps) pen.fillRect(x(gap.at) - 1, 0, 2, slots * lane + 4);
  }

  const idle = gaps.length
    ? `${duration(gaps.reduce((sum, gap) => sum + gap.length, 0))} with nothing running is left out at the lines`
    : "";
  const under = ({ offsetX, offsetY }) =>
    bars.findLast(
      (bar) => bar.slot === Math.floor(offsetY / lane) + 1 && x(bar.start) <= offsetX + 1 && offsetX <= x(bar.end) + 1,
    );
  canvas.onmousemove = canvas.onmouseleave = (event) => {
    const bar = event.type === "mousemove" && under(event);
    canvas.style.cursor = bar ? "pointer" : "";
    const time = bar && `${duration(bar.end - bar.start)}${bar.step === "work" ? "" : ` in the ${bar.step}`}`;
    $("#hover").textContent = bar ? `${bar.words}, ${time}: ${shortName(bar.item)}` : idle;
  };
  canvas.onclick = (event) => under(event) && reveal(under(event).item, under(event).attempt);
  $("#hover").textContent = idle;
  new ResizeObserver(draw).observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").onchange = draw;
}
