// On a narrow screen, a tap on a figure opens it at full size, to be scrolled about.

const isShrunk = (picture) => picture.clientWidth < fullWidthOf(picture);
const fullWidthOf = (picture) => Number(picture.getAttribute("width")) || picture.naturalWidth;

// `across` and `down` are the point to centre on, as shares of the picture.
async function enlarge(picture, across = 0, down = 0) {
  const large = Object.assign(new Image(fullWidthOf(picture)), { src: picture.src, alt: picture.alt });
  const dialog = Object.assign(document.createElement("dialog"), { className: "enlarged" });
  dialog.append(Object.assign(document.createElement("button"), { textContent: "Close" }), large);
  dialog.addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => dialog.remove());
  await large.decode();
  document.body.append(dialog);
  dialog.showModal();
  dialog.scrollTo(across * large.width - innerWidth / 2, down * large.height - innerHeight / 2);
}

for (const picture of document.querySelectorAll("section img")) {
  picture.addEventListener("click", ({ offsetX, offsetY }) => {
    if (isShrunk(picture)) enlarge(picture, offsetX / picture.clientWidth, offsetY / picture.clientHeight);
  });
  const hint = Object.assign(document.createElement("button"), { className: "enlarge", textContent: "Tap to enlarge" });
  hint.addEventListener("click", () => enlarge(picture));
  picture.after(hint);
}
