// Shows a program's output as a terminal would colour it. Every other control character is spelled out.

const COLOUR_SEQUENCE = /\x1b\[([\d;:]{0,77})m|\x1b\[K|\x1b\(B/g;
const CONTROL_CHARACTER = /[\x00-\x08\x0b-\x1f\x7f-\x9f]/g;

// Black and white get the page's own tones, so that they can be read on any background.
const TERMINAL_COLOURS = ["quiet", "bad", "good", "busy", "accent", "magenta", "cyan", "text"];

/** The nearest of TERMINAL_COLOURS. @param {number[]} levels of red, green and blue @returns {string} */
function nearestColour(levels) {
  const brightest = Math.max(...levels);
  return TERMINAL_COLOURS[sum([0, 1, 2], (bit) => (levels[bit] > 0.6 * brightest ? 1 << bit : 0))];
}

/** Takes the arguments of code 38 or 48 from `codes`. @param {number[]} codes @returns {string} */
function takeExtendedColour(codes) {
  if (codes.shift() === 2) return nearestColour(codes.splice(0, 3));
  const index = codes.shift();
  if (index < 16) return TERMINAL_COLOURS[index % 8];
  return index > 231 ? "quiet" : nearestColour([36, 6, 1].map((place) => Math.floor((index - 16) / place) % 6));
}

/** @param {{colour: string, bold: boolean}} style @param {number[]} codes */
function applyCodes(style, codes) {
  while (codes.length > 0) {
    const code = codes.shift();
    if (code === 0 || code === 39) style.colour = "";
    if (code === 0 || code === 1 || code === 22) style.bold = code === 1;
    if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) style.colour = TERMINAL_COLOURS[code % 10];
    if (code === 38) style.colour = takeExtendedColour(codes);
    if (code === 48) takeExtendedColour(codes);
  }
}

/** @param {string} output @returns {(Node | string)[]} */
function colouredText(output) {
  const style = { colour: "", bold: false };
  const spelled = (/** @type {string} */ character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`;
  return output.replace(/\r$/gm, "").split(COLOUR_SEQUENCE).flatMap((piece, index) => {
    if (index % 2 === 1) { // the codes of a sequence, if it has any
      if (piece !== undefined) applyCodes(style, piece.replaceAll("::", ":").split(/[;:]/).map(Number));
      return [];
    }
    const text = piece.replace(CONTROL_CHARACTER, spelled);
    return [style.colour || style.bold ? element(style.bold ? "b" : "span", style.colour, text) : text];
  });
}
