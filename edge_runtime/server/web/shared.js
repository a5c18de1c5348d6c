// What the host's page and the listener's page share. Text only ever enters the page as text.
const KEPT_SENTENCES = 200;
const RIGHT_TO_LEFT = ["ar", "fa", "he", "ps", "sd", "ur", "yi"];

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function languageName(code, inLanguage = code) {
  return new Intl.DisplayNames([inLanguage, "en"], { type: "language" }).of(code);
}

export function socketUrl(path, query) {
  return `${location.origin.replace("http", "ws")}${path}?${new URLSearchParams(query)}`;
}

export class Captions {
  constructor(box, lang) {
    Object.assign(box, { lang, dir: RIGHT_TO_LEFT.includes(lang) ? "rtl" : "ltr" }).replaceChildren();
    this.box = box;
    this.draft = element("span", { className: "draft" });
    this.draft.setAttribute("aria-hidden", "true");
    this.line = null;
  }

  // Returns the sentence if the event has closed it.
  show(event) {
    const { box } = this;
    const isAtEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 80;
    if (!this.line) this.line = box.appendChild(element("p", {}, this.draft));
    const isDraft = event.type === "draft";
    this.draft.textContent = isDraft ? event.text : "";
    if (!isDraft) this.draft.before(event.text);
    const sentence = event.final ? this.line.textContent : null;
    if (event.final) this.line = null;
    if (box.children.length > KEPT_SENTENCES) box.firstChild.remove();
    if (isAtEnd) box.scrollTop = box.scrollHeight;
    return sentence;
  }
}

// A socket that comes back by itself, and goes on from the last event that it had.
export class Follower {
  constructor(path, query, onEvent, onState, after = null) {
    Object.assign(this, { path, query, onEvent, onState, after, failures: 0 });
    this.open();
  }

  open() {
    const query = this.after === null ? this.query : { ...this.query, after: this.after };
    this.socket = new WebSocket(socketUrl(this.path, query));
    this.socket.onmessage = ({ data }) => {
      const event = JSON.parse(data);
      this.after = event.id ?? event.last_id ?? this.after;
      if (event.type === "ready") this.onState((this.failures = 0));
      this.onEvent(event);
    };
    this.socket.onclose = () => {
      this.onState(++this.failures);
      const wait = Math.min(5000, 300 * 2 ** this.failures) * (0.5 + Math.random() / 2);
      this.timer = setTimeout(() => this.open(), wait);
    };
  }

  close() {
    clearTimeout(this.timer);
    this.socket.onclose = this.socket.onmessage = null;
    this.socket.close();
  }
}
