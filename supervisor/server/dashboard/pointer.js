// Keeps the card under the pointer where it is, so that a second click cannot land on another service.

const TOUCH_HOLD_MS = 5000;

/** @type {{card: ?Element, until: number}} */
let pointed = { card: null, until: 0 };

/** The card that the mouse is on, or that a finger or a key has just used. @returns {?Element} */
const cardInUse = () => (pointed.card?.isConnected && performance.now() < pointed.until ? pointed.card : null);

/** Makes a change to the page, and scrolls by as much as that has moved the card in use. Where the page cannot
 * scroll so far, empty space makes up for it. @param {() => void} change */
function keepStill(change) {
  const card = cardInUse();
  const before = card?.getBoundingClientRect().top;
  change();
  const { style } = document.querySelector("main");
  if (!card?.isConnected) {
    style.paddingTop = document.body.style.minHeight = "";
    return;
  }
  const moved = card.getBoundingClientRect().top - before;
  if (Math.abs(moved) < 1) return;
  const position = scrollY + moved - (parseFloat(style.paddingTop) || 0);
  style.paddingTop = `${Math.max(-position, 0)}px`;
  document.body.style.minHeight = `${position + innerHeight}px`;
  scrollTo(scrollX, Math.max(position, 0));
}

function releaseCard() {
  pointed = { card: null, until: 0 };
}

for (const type of ["pointerover", "pointermove", "pointerdown", "keydown"]) {
  byId("services").addEventListener(type, (/** @type {any} */ event) => {
    const until = event.pointerType === "mouse" ? Infinity : performance.now() + TOUCH_HOLD_MS;
    pointed = { card: event.target.closest(".service") ?? pointed.card, until };
  });
}
byId("services").onpointerleave = () => (pointed.until = Math.min(pointed.until, performance.now() + TOUCH_HOLD_MS));

// The second half of a double click is never a command of its own, however soon the first has ended.
document.addEventListener("click", (/** @type {any} */ event) => {
  if (event.detail < 2 || !event.target.closest(".actions button")) return;
  event.preventDefault();
  event.stopPropagation();
}, true);
