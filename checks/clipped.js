// What a reader cannot see whole: content that scrolls or is cut off in its box, or that passes
// the edge of the column. Folds are opened, and the page is left to fit itself as it would.
async () => {
  await window.fitted;
  document.querySelectorAll(".bd-article details").forEach((fold) => (fold.open = true));
  for (let i = 0; i < 3; i++) await new Promise(requestAnimationFrame);
  const article = document.querySelector(".bd-article");
  const column = article.getBoundingClientRect();
  const unseen = "mjx-assistive-mml, mjx-stretchy-h, mjx-stretchy-v, .headerlink, .copybtn, svg";
  const found = [...article.querySelectorAll("*")].filter((element) => {
    const box = element.getBoundingClientRect();
    if (!box.width || element.closest(unseen)) return false;
    const style = getComputedStyle(element);
    if (style.overflowX != "visible" && element.scrollWidth > element.clientWidth + 1) return true;
    if (style.overflowY != "visible" && element.scrollHeight > element.clientHeight + 4) return true;
    return box.right > Math.min(column.right, innerWidth) + 1 || box.left < column.left - 1;
  });
  const outermost = found.filter((one) => !found.some((other) => other != one && other.contains(one)));
  const lines = outermost.map((element) => {
    const words = element.textContent.trim().replace(/\s+/g, " ").slice(0, 70);
    return `${element.localName}.${element.className}, ${element.scrollWidth} px wide: ${words}`;
  });
  if (document.documentElement.scrollWidth > innerWidth) lines.push("the page scrolls sideways");
  return lines;
}
