// A service's release, and the history of its releases.

const FIRST_RELEASES = 6;

/** @typedef {{time: string, user: string, command: string, dir: string, commit: string, outcome: string,
 *   reason: string}} Release */

/** @type {Record<string, [string, string]>} each outcome's words and tone */
const OUTCOMES = {
  started: ["under way", "busy"], passed: ["passed", "good"], refused: ["refused", "bad"],
  rolled_back: ["rolled back", "bad"], failed: ["failed", "bad"], interrupted: ["interrupted", "busy"],
};

/** @param {string} name @param {string} commit @returns {string} */
const releaseName = (name, commit) => [name, commit && `commit ${commit.slice(0, 7)}`].filter(Boolean).join(", ");

/** Empty if there is nothing to tell one release from another. @param {Service} service @returns {string} */
function releaseText({ release }) {
  if (!release) return "";
  const probation = release.probation_s && `on probation for ${spanText(Math.ceil(release.probation_s))}`;
  return [releaseName(release.name, release.commit), probation].filter(Boolean).join(", ");
}

/** @param {Service} service @returns {string} */
function rollbackQuestion({ name, release }) {
  const others = latest.status.services
    .filter((each) => each.name !== name && each.release?.name && each.release.dir === release?.dir)
    .map((each) => each.name);
  return `Take ${name} back from ${release?.name ?? "its release"} to the previous release that passed?` +
    (others.length > 0 ? ` These share its symlink, and go back too: ${others.join(", ")}.` : "");
}

/** @param {Release} release @returns {HTMLElement} */
function releaseRow({ time, user, command: verb, dir, commit, outcome, reason }) {
  const [words, tone] = OUTCOMES[outcome] ?? [outcome, "idle"];
  return element("tr", "", cell("When", "", momentLink(view.service, time)),
    cell("By", "", user || "kume"), cell("Command", "", verb),
    Object.assign(cell("Release", "wraps", releaseName(dir.split("/").at(-1), commit)), { title: dir }),
    cell("Outcome", `state ${tone}`, words), cell("Reason", "", reason));
}

class ReleaseHistory {
  constructor() {
    /** @type {Release[]} the newest comes first */
    this.releases = [];
    this.limit = FIRST_RELEASES;
    this.poller = new Poller((query) => getLines("api/releases", query), (releases) => this.show(releases.reverse()),
      (why) => setText(byId("releases-note"), `The releases cannot be read: ${why}.`));
    byId("older-releases").onclick = () => {
      this.limit += 50;
      this.show(this.releases);
    };
  }

  reset() {
    this.limit = FIRST_RELEASES;
    this.poller.forget();
    this.show([]);
    setText(byId("releases-note"), "");
  }

  refresh() {
    byId("releases").hidden = !view.service;
    if (view.service && token.get()) this.poller.refresh({ service: view.service }, 2000);
  }

  /** @param {Release[]} releases */
  show(releases) {
    this.releases = releases;
    fill(byId("release-rows"), releases.slice(0, this.limit).map(releaseRow));
    byId("release-table").hidden = releases.length === 0;
    byId("older-releases").hidden = releases.length <= this.limit;
    setText(byId("releases-note"), releases.length === 0 ? "It has not been deployed or restarted yet." : "");
  }
}
