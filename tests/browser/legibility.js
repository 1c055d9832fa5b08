// What is hard to read in a page: faint text, small text, and whatever sticks out of the screen.
() => {
  const canvas = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  const luminance = (...layers) => {
    for (const layer of layers) {
      canvas.fillStyle = layer;
      canvas.fillRect(0, 0, 1, 1);
    }
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) =>
      byte <= 10 ? byte / 255 / 12.92 : ((byte / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const faults = [];
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const text = walker.currentNode.data.trim(), element = walker.currentNode.parentElement;
    if (!text || !element.checkVisibility() || element.closest("#js-plotly-tester")) continue;
    const style = getComputedStyle(element), behind = [];
    for (let it = element; it; it = it.parentElement) behind.unshift(getComputedStyle(it).backgroundColor);
    const ink = element instanceof SVGElement ? style.fill : style.color;
    const ratio = luminance(...behind) / luminance(...behind, ink);
    if (Math.max(ratio, 1 / ratio) < 4.5) faults.push(`${text} is faint`);
    const scale = element.getScreenCTM?.().a ?? 1;
    if (parseFloat(style.fontSize) * scale < 12) faults.push(`${text} is small`);
    const box = element.closest("header, .facts > div");
    if (box && box.scrollWidth > box.clientWidth) faults.push(`${text} overflows`);
  }
  return faults;
}
