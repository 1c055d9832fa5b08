// Draws the figure that the page carries, with Plotly, and again whenever the page is refreshed.

const HOVER_NAME_CHARACTERS = 36;
const hidden = new Set();
const darkness = matchMedia("(prefers-color-scheme: dark)");
let drawn;

// Plotly reads some tags in a name.
const asText = (name) => name.replace(/[&<>]/g, (character) => `&#${character.charCodeAt()};`);

// A hover cannot wrap or scroll, so one long name would push all the values out of sight.
function brief(name) {
  const characters = [...name];
  const half = HOVER_NAME_CHARACTERS / 2;
  if (characters.length > HOVER_NAME_CHARACTERS) characters.splice(half, characters.length - 2 * half, "…");
  return characters.join("");
}

const isAlone = (values, at) => (values[at - 1] ?? null) === null && (values[at + 1] ?? null) === null;

function trace({ name, times, values }, button) {
  return {
    uid: [...name].map((character) => character.codePointAt()).join("-"),
    name: asText(brief(name)),
    x: times,
    y: values.map((value) => value && Number(value)),
    text: values,
    hovertemplate: "%{text}%{_xother}", // In a gap, Plotly offers a neighbouring value. This dates it.
    mode: "lines+markers",
    line: { color: getComputedStyle(button.querySelector("i")).color, width: 1.8 },
    marker: { size: values.map((_, at) => (isAlone(values, at) ? 7 : 0)), opacity: 1, line: { width: 0 } },
    cliponaxis: false,
    visible: !hidden.has(name),
  };
}

function layout(range) {
  const style = getComputedStyle(document.body);
  const [ink, faint, line, card] = ["ink", "faint", "line", "card"].map((it) => style.getPropertyValue(`--${it}`));
  const axis = { gridcolor: line, zerolinecolor: line, automargin: true, ticks: "outside", tickcolor: card };
  return {
    uirevision: "kept", // A zoom outlasts a refresh.
    margin: { l: 8, r: 12, t: 8, b: 8 },
    font: { family: style.fontFamily, size: 12, color: faint },
    paper_bgcolor: card,
    plot_bgcolor: card,
    showlegend: false,
    hovermode: "x unified",
    hoverlabel: { namelength: -1, bgcolor: card, bordercolor: line, font: { color: ink } },
    xaxis: { ...axis, type: "date", range, showgrid: false, tickangle: 0, hoverformat: "%Y-%m-%d %H:%M:%S UTC" },
    yaxis: { ...axis, rangemode: "tozero", fixedrange: true },
  };
}

function draw() {
  const chart = document.getElementById("chart");
  if (!chart) return;
  const figure = JSON.parse(chart.dataset.figure);
  const buttons = chart.querySelectorAll(".legend button");
  figure.lines.forEach(({ name }, at) => buttons[at].setAttribute("aria-pressed", !hidden.has(name)));
  const plot = document.getElementById("plot");
  const state = JSON.stringify([chart.dataset.figure, [...hidden], darkness.matches]);
  if (state === drawn && plot.hasChildNodes()) return;
  drawn = state;
  const traces = figure.lines.map((line, at) => trace(line, buttons[at]));
  Plotly.react(plot, traces, layout(figure.range), { responsive: true, displayModeBar: false });
}

document.addEventListener("click", (event) => {
  const name = event.target.closest(".legend button")?.parentElement.dataset.key;
  if (name === undefined) return;
  if (!hidden.delete(name)) hidden.add(name);
  draw();
});
// A range and a start are two ways to say one thing, so choosing one clears the other.
document.addEventListener("change", ({ target: { name, form } }) => {
  if (name === "range") form.start.value = form.end.value = "";
  if (name === "start") form.range.value = "";
});
document.addEventListener("refreshed", draw);
darkness.addEventListener("change", draw);
draw();
