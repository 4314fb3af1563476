// The connection that brings new renders of the page's live regions.

import { first, prefix, signInAddress } from "./dom.js";
import { keepDraftForSignIn } from "./drafts.js";

/**
 * @typedef {object} Frame One with no region is a heartbeat.
 * @property {string} [region]
 * @property {(string | number)[]} pieces The region's HTML. A number is a piece's place in the region's previous frame.
 */

// The server speaks at least every five seconds.
const longestSilence = 12_000;
const longestBackoff = 5000;

/**
 * @param {"live" | "offline"} state
 * @param {string} text
 */
function showState(state, text) {
  const badge = first(".connection", HTMLElement);
  if (!badge || badge.firstChild?.textContent === text) return;
  badge.dataset.state = state;
  badge.textContent = text;
  if (text === "Signed out") {
    const link = Object.assign(document.createElement("a"), { href: signInAddress(), className: "button short primary", textContent: "Sign in", onclick: keepDraftForSignIn });
    badge.replaceChildren(Object.assign(document.createElement("span"), { className: "wide", textContent: text }), link);
  }
  badge.title = state === "live" ? "This page updates by itself" : "This page may be out of date";
}

/**
 * Keeps a socket open. Each connection starts with the current render of every
 * view, so nothing that was missed needs replaying.
 * @param {() => string[]} views
 * @param {(region: string, pieces: string[]) => void} receive
 * @returns {() => void} tells the server that the views have changed
 */
export function connect(views, receive) {
  /** @type {WebSocket | undefined} */
  let socket;
  let sent = "";
  let failures = 0;
  let timer = 0;

  /**
   * @param {() => void} action
   * @param {number} delay
   */
  function schedule(action, delay) {
    clearTimeout(timer);
    timer = setTimeout(action, delay);
  }

  function drop() {
    clearTimeout(timer);
    if (!socket) return;
    socket.onclose = socket.onmessage = socket.onopen = null;
    socket.close();
    socket = undefined;
  }

  function retry() {
    drop();
    if (failures === 0) showState("offline", "Offline");
    schedule(() => void reopen(), Math.min(250 * 2 ** failures++, longestBackoff));
  }

  // A refused socket does not say why, so an ordinary request asks first.
  async function reopen() {
    const answer = await fetch(`${prefix}/session`, {
      headers: { Accept: "application/json" },
      signal: AbortSignal.timeout(longestSilence),
    }).catch(() => undefined);
    if (answer?.ok) return open();
    showState("offline", answer?.status === 401 ? "Signed out" : "Offline");
    retry();
  }

  function subscribe() {
    const wanted = JSON.stringify({ views: views() });
    if (socket?.readyState !== WebSocket.OPEN || wanted === sent) return;
    sent = wanted;
    socket.send(wanted);
  }

  function open() {
    drop();
    sent = "";
    socket = new WebSocket(`${location.origin.replace(/^http/, "ws")}${prefix}/ws`);
    schedule(retry, longestSilence);
    socket.onopen = subscribe;
    /** @type {Map<string, string[]>} */
    const received = new Map();
    socket.onmessage = (event) => {
      failures = 0;
      schedule(retry, longestSilence);
      showState("live", "Live");
      /** @type {Frame} */
      const frame = JSON.parse(event.data);
      if (!frame.region) return;
      const previous = received.get(frame.region) ?? [];
      const pieces = frame.pieces.map((piece) => (typeof piece === "number" ? previous[piece] : piece));
      received.set(frame.region, pieces);
      receive(frame.region, pieces);
    };
    socket.onclose = retry;
  }

  // A hidden tab costs the server nothing.
  document.addEventListener("visibilitychange", () => (document.hidden ? drop() : open()));
  if (!document.hidden) open();
  return subscribe;
}
