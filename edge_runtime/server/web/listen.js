import { Captions, Follower, byId, doubtLegend, element, languageName } from "./shared.js";

const MAX_AUDIO_BACKLOG_S = 20;
const OVERLAY_CLEAR_MS = 8000;
const query = new URLSearchParams(location.search);
const path = `/rooms/${location.pathname.split("/").pop()}/listen`;
const key = location.hash.slice(1);
const isOverlay = query.has("overlay");
const legend = doubtLegend();
let follower, captions, player, spokenLanguages, clearing;
let sizeRem = Number(localStorage.size) || 1.75;

// Browsers keep AudioWorklet and WebCodecs for TLS, and listeners have none, so each clip is a file of its own.
class Player {
  constructor() {
    if (navigator.audioSession) navigator.audioSession.type = "playback"; // or an iPhone's silent switch mutes it
    this.context = new AudioContext();
    this.queue = Promise.resolve();
    this.until = 0;
  }

  play(event) {
    const { context } = this;
    const bytes = Uint8Array.from(atob(event.audio), (character) => character.charCodeAt(0));
    this.queue = this.queue.then(async () => {
      if (context.state === "closed" || this.until - context.currentTime > MAX_AUDIO_BACKLOG_S) return;
      context.resume();
      const source = new AudioBufferSourceNode(context, { buffer: await context.decodeAudioData(bytes.buffer) });
      const start = Math.max(this.until, context.currentTime + 0.05);
      source.connect(context.destination);
      source.start(start, event.lead);
      this.until = start + source.buffer.duration - event.lead;
    }).catch(() => tell("This browser cannot play the sound. The captions go on."));
  }
}

const tell = (message) => { byId("status").textContent = message; };

function onState(failures) {
  if (failures) tell(failures < 5 ? "Reconnecting…" : "The room cannot be reached, or the link is wrong. Still trying…");
  else tell(byId("captions").textContent ? "" : "Waiting for the speaker…");
}

function announce({ text, hasDoubt }, lang) {
  byId("announced").replaceChildren(element("p", { lang }, text));
  if (hasDoubt) byId("announced").append(element("p", {}, "Part of that may be wrong."));
}

function onEvent(event) {
  if (event.type === "speech") {
    player?.play(event);
  } else if (event.type === "notice") {
    tell(event.message);
  } else if (event.text !== undefined) {
    if (event.text) tell("");
    const sentence = captions.show(event);
    // A screen reader gets whole sentences, and none while the voice speaks them.
    if (sentence?.text && !player) announce(sentence, event.lang);
    clearTimeout(clearing);
    if (isOverlay) clearing = setTimeout(() => { captions = new Captions(byId("captions"), event.lang, legend); }, OVERLAY_CLEAR_MS);
  }
}

function follow(after = null) {
  const lang = byId("language").value;
  follower.close();
  if (after === null) captions = new Captions(byId("captions"), lang, legend);
  byId("sound").hidden = !spokenLanguages.includes(lang);
  follower = new Follower(path, { key, lang, audio: player ? "opus" : "" }, onEvent, onState, after);
}

function offer({ languages, spoken }) {
  const preferred = [query.get("lang"), localStorage.language, ...navigator.languages.map((tag) => tag.split("-")[0])];
  byId("language").replaceChildren(...languages.map((code) => element("option", { value: code, lang: code }, languageName(code))));
  byId("language").value = preferred.slice(0, isOverlay ? 1 : undefined).find((code) => languages.includes(code)) ?? languages[0];
  spokenLanguages = spoken;
  follow();
}

function resize(factor) {
  localStorage.size = sizeRem = Math.min(5, Math.max(1, sizeRem * factor));
  document.documentElement.style.setProperty("--size", `${sizeRem}rem`);
  byId("captions").scrollTop = byId("captions").scrollHeight;
}

byId("language").onchange = () => {
  localStorage.language = byId("language").value;
  player?.context.close();
  player &&= new Player();
  follow();
};
byId("sound").onclick = () => {
  player?.context.close();
  player = player ? null : new Player();
  byId("sound").setAttribute("aria-pressed", Boolean(player));
  follow(follower.after);
};
byId("smaller").onclick = () => resize(1 / 1.2);
byId("larger").onclick = () => resize(1.2);
document.documentElement.classList.toggle("overlay", isOverlay);
byId("captions").after(legend);
resize(1);
follower = new Follower(path, { key }, (event) => event.type === "ready" && offer(event), onState);
