// Gives each recorded explorer its controls. A picture is fetched only when they call for it.

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A slider steps through its recorded stops. Any other control is a menu of them.
// With autocomplete on, Back would restore the controls and not the picture.
function controlFor({ name, stops, start }) {
  const title = element("span", {}, name.replaceAll("_", " "));
  if (start === null) {
    const menu = element("select", { autocomplete: "off" }, ...stops.map((stop, index) => new Option(stop, index)));
    return element("label", {}, title, menu);
  }
  const slider = element("input", { type: "range", autocomplete: "off", min: 0, max: stops.length - 1 });
  slider.value = stops.map(Number).indexOf(start);
  const readout = element("span", { className: "readout", ariaHidden: "true" });
  const read = () => (readout.textContent = slider.ariaValueText = stops[slider.value]);
  slider.addEventListener("input", read);
  read();
  return element("label", {}, title, slider, readout);
}

function start(figure, { controls, frames }) {
  const picture = figure.querySelector("img");
  const caption = figure.querySelector("figcaption");
  const status = element("small", { role: "status" });
  const usual = "Recorded from the lesson's code at these settings. The notebook takes any.";
  status.textContent = usual;
  caption.replaceChildren(...controls.map(controlFor), status);
  const inputs = [...caption.querySelectorAll("input, select")];
  const chosen = () =>
    frames[inputs.reduce((index, input, n) => index * controls[n].stops.length + Number(input.value), 0)];

  // The old picture stays, faded, until the new one has come. A late arrival is ignored.
  caption.addEventListener("input", () => {
    const frame = chosen();
    const [src, alt, width] = frame;
    const coming = element("img", { src });
    picture.ariaBusy = "true";
    status.textContent = "Loading the picture…";
    coming.onload = () => {
      if (chosen() !== frame) return;
      Object.assign(picture, { src, alt, width, ariaBusy: null });
      status.textContent = usual;
    };
    coming.onerror = () => {
      if (chosen() === frame) status.textContent = "The picture for these settings could not be loaded.";
    };
  });
}

for (const figure of document.querySelectorAll("figure.explorer")) {
  const recording = JSON.parse(figure.querySelector("script").textContent);
  if (recording) start(figure, recording);
}
