import { Microphone } from "./microphone.js";
import { Captions, Follower, byId, doubtLegend, element, languageName } from "./shared.js";

const REFRESH_MS = 3000;
const KEPT_NOTICES = 5;
const targets = new Set();
let room, follower, microphone, captions;

const token = () => sessionStorage.token ?? "";
const tell = (message) => { byId("status").textContent = message; };
const english = (code) => languageName(code, "en");
const roomPath = () => `/rooms/${room.name}`;

async function ask(path, method = "GET", body = undefined) {
  const response = await fetch(path, { method, body, headers: { Authorization: `Bearer ${token()}` } });
  if (response.status === 401) show("signing-in");
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

const get = async (...request) => (await ask(...request)).json();

// A handler whose failure is shown.
const guarded = (work) => async (event) => {
  if (event?.type === "submit") event.preventDefault();
  byId("problem").textContent = "";
  try {
    await work(event);
  } catch (error) {
    byId("problem").textContent = error.message;
  }
};

function show(part) {
  for (const id of ["signing-in", "creating", "room"]) byId(id).hidden = id !== part;
}

function save(name, content) {
  const href = URL.createObjectURL(new Blob([content]));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

async function begin(name) {
  const [{ rooms }, languages] = await Promise.all([get("/rooms"), get("/languages")]);
  const options = () => Object.entries(languages).sort((a, b) => a[1].localeCompare(b[1])).map(([code, text]) => new Option(text, code));
  byId("source").replaceChildren(...options(), new Option("Detect it", "auto"));
  byId("source").value = "en";
  byId("adding").replaceChildren(new Option("", ""), ...options());
  byId("rooms").replaceChildren(...rooms.map((own) => new Option(own.name)), new Option("New room…", ""));
  byId("rooms").hidden = !rooms.length;
  await enter((byId("rooms").value = name ?? rooms[0]?.name ?? ""));
}

async function enter(name) {
  follower?.close();
  if (microphone) await toggleMicrophone();
  room = name && await get(`/rooms/${name}`);
  show(room ? "room" : "creating");
  if (!room) return;
  byId("qr").src = room.qr;
  Object.assign(byId("link"), { href: room.link, textContent: room.link });
  byId("overlay").href = room.link.replace("#", `?overlay&lang=${Object.keys(room.listeners)[0]}#`);
  byId("local").hidden = !/\/\/(127\.|localhost|\[::1\])/.test(room.link);
  for (const id of ["languages", "held", "notices", "results"]) byId(id).replaceChildren();
  captions = {};
  const languages = [...room.from.split(",").filter((code) => code !== "auto"), ...room.to];
  languages.forEach(captionsIn);
  const download = (text, kind, lang = "") => element("button", {
    onclick: guarded(async () => save(`${room.name}.${lang && `${lang}.`}${kind}`, await (await ask(`${roomPath()}/transcript.${kind}?lang=${lang}`)).text())),
  }, text);
  byId("downloads").replaceChildren(download("Transcript", "txt"), ...Object.keys(captions).map((lang) => download(`${english(lang)} subtitles`, "srt", lang)));
  follower = new Follower(`${roomPath()}/watch`, { token: token() }, onEvent, (failures) => tell(failures ? "Reconnecting…" : ""), 0);
  await refresh();
}

function captionsIn(lang) {
  if (!captions[lang]) {
    const box = element("div", { className: "captions", tabIndex: 0 });
    const heading = element("h2", {}, `${english(lang)} `, element("span", { id: `count-${lang}`, className: "soft" }));
    const legend = doubtLegend();
    byId("languages").append(element("section", { className: "card" }, heading, box, legend));
    captions[lang] = new Captions(box, lang, legend);
  }
  return captions[lang];
}

async function refresh() {
  if (!room || document.hidden) return;
  const now = (await get("/rooms")).rooms.find((own) => own.name === room.name);
  for (const [lang, count] of Object.entries(now?.listeners ?? {})) byId(`count-${lang}`).textContent = `· ${count} listening`;
}

function onEvent(event) {
  if (event.type === "held") hold(event);
  else if (event.type === "decided") byId(`held-${event.sentence}`)?.remove();
  else if (event.type === "notice") addNotice(event.message, event.id ? new Date(event.id / 1000) : new Date());
  else if (event.text !== undefined) captionsIn(event.lang).show(event);
}

// The latest few stay, each with its time, so that one is not lost to the next and a repeat shows.
function addNotice(message, time) {
  const notices = byId("notices");
  notices.append(element("li", {}, element("span", { className: "soft" }, time.toLocaleTimeString()), ` ${message}`));
  if (notices.children.length > KEPT_NOTICES) notices.firstChild.remove();
}

function hold({ sentence, text, terms, doubtful = [] }) {
  const box = element("textarea", { value: text, dir: "auto" });
  const decide = (correction) => guarded(() => ask(`${roomPath()}/review/${sentence}`, "POST", JSON.stringify({ text: correction() })));
  const buttons = [
    element("button", { className: "main", onclick: decide(() => (box.value === text ? null : box.value)) }, "Send"),
    element("button", { onclick: decide(() => "") }, "Withhold"),
  ];
  const label = element("label", {}, `Held for: ${terms.join(", ")}`, box);
  const doubts = element("p", { hidden: !doubtful.length }, `May have been misheard: ${doubtful.join("; ")}`);
  const row = element("div", { className: "row" }, ...buttons);
  byId("held").append(element("section", { id: `held-${sentence}`, className: "card" }, label, doubts, row));
}

async function toggleMicrophone() {
  if (microphone) {
    microphone.stop();
    microphone = null;
  } else {
    const opening = new Microphone(`${roomPath()}/speak`, { token: token(), to: byId("all").checked ? room.to.join() : "" }, {
      onLevel: (decibels) => { byId("level").value = decibels; },
      onLag: (seconds) => { byId("lag").value = `${seconds.toFixed(1)} s`; },
      onStatus: tell,
    });
    byId("speak").disabled = true;
    await opening.start().finally(() => { byId("speak").disabled = false; });
    microphone = opening;
  }
  byId("speak").textContent = microphone ? "Stop" : "Start speaking";
  byId("all").disabled = Boolean(microphone);
}

// fetch cannot tell how far an upload has got.
function interpretFile(file) {
  const request = new XMLHttpRequest();
  const lines = (text) => text.split("\n").slice(0, -1).map((line) => JSON.parse(line));
  const report = (step, share) => {
    Object.assign(byId("progress"), { hidden: false, value: share });
    byId("results").textContent = step;
  };
  request.open("POST", `/v1/files/interpret?room=${room.name}`);
  request.setRequestHeader("Authorization", `Bearer ${token()}`);
  request.upload.onprogress = ({ loaded, total }) => report("Uploading…", loaded / total);
  request.onprogress = () => report("Interpreting…", Number(/.*"progress":([\d.]+)/s.exec(request.responseText.slice(-2000))?.[1] ?? 0));
  return new Promise((resolve, reject) => {
    request.onloadend = () => {
      const events = request.status === 200 ? lines(request.responseText) : [JSON.parse(request.responseText || "{}")];
      const name = (ending) => `${file.name.replace(/\.[^.]*$/, "")}.${ending}`;
      const files = Object.entries(events.at(-1)?.files ?? {});
      byId("progress").hidden = true;
      byId("results").replaceChildren(...files.map(([ending, text]) => element("button", { onclick: () => save(name(ending), text) }, name(ending))));
      for (const event of events) {
        if (event.type === "notice") addNotice(`${file.name}: ${event.message}`, new Date());
      }
      const error = events.find((event) => event.error)?.error;
      if (error || !files.length) reject(new Error(error?.message ?? "The upload failed. A file may have 200 MB."));
      else resolve();
    };
    request.send(file);
  });
}

function takeFile(input) {
  const [file] = input.files;
  input.value = ""; // so that the same file can be picked again
  return file;
}

byId("signing-in").onsubmit = guarded(() => {
  sessionStorage.token = byId("token").value.trim();
  return begin();
});
byId("adding").onchange = ({ target }) => {
  const code = target.value;
  if (code && !targets.has(code)) {
    targets.add(code);
    const remove = (event) => targets.delete(code) && event.target.remove();
    byId("targets").append(element("button", { type: "button", ariaLabel: `Remove ${english(code)}`, onclick: remove }, `${english(code)} ×`));
  }
  target.value = "";
};
byId("creating").onsubmit = guarded(async () => {
  const review = byId("review").value.split("\n").map((term) => term.trim()).filter(Boolean);
  const body = JSON.stringify({ name: byId("name").value, from: byId("source").value, to: [...targets], review });
  byId("loading").textContent = "Loading the models. The first time, this takes some minutes.";
  byId("create").disabled = true;
  try {
    await begin((await get("/rooms", "POST", body)).name);
  } finally {
    byId("loading").textContent = "";
    byId("create").disabled = false;
  }
});
byId("rooms").onchange = guarded(({ target }) => enter(target.value));
byId("speak").onclick = guarded(toggleMicrophone);
byId("glossary").onchange = guarded(async ({ target }) => {
  const file = takeFile(target);
  await ask(`${roomPath()}/glossary?${new URLSearchParams({ name: file.name })}`, "PUT", file);
  tell(`The glossary ${file.name} is in use.`);
});
byId("recording").onchange = guarded(({ target }) => interpretFile(takeFile(target)));
byId("close").onclick = guarded(async () => {
  if (!confirm("Close the room? Its transcript and its link will be gone.")) return;
  await ask(roomPath(), "DELETE");
  await begin();
});
setInterval(() => refresh().catch(() => {}), REFRESH_MS);
begin().catch((error) => { byId("problem").textContent = byId("signing-in").hidden ? error.message : ""; });
