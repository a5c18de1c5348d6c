// What the host's page and the listener's page share. Text only ever enters the page as text.
const KEPT_SENTENCES = 200;
const RIGHT_TO_LEFT = ["ar", "fa", "he", "ps", "sd", "ur", "yi"];
const WORD = /[\p{L}\p{N}]/u;
const LEADING_STOPS = /^[\s,.;:!?…，。、；：！？]*/;

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function languageName(code, inLanguage = code) {
  return new Intl.DisplayNames([inLanguage, "en"], { type: "language" }).of(code);
}

export function doubtLegend() {
  const sample = element("span", { className: "doubtful" }, "Marked words");
  return element("p", { className: "legend", lang: "en", hidden: true }, sample, " may be wrong.");
}

export function socketUrl(path, query) {
  return `${location.origin.replace("http", "ws")}${path}?${new URLSearchParams(query)}`;
}

// The sentences of one language. `legend` is the element that explains the mark on doubtful words.
export class Captions {
  constructor(box, lang, legend) {
    Object.assign(box, { lang, dir: RIGHT_TO_LEFT.includes(lang) ? "rtl" : "ltr" }).replaceChildren();
    this.box = box;
    this.legend = legend;
    this.legend.hidden = true;
    this.draft = element("span", { className: "draft" });
    this.draft.setAttribute("aria-hidden", "true");
    this.line = null;
    this.doubt = null; // the mark that the last words went into, if they were doubtful
  }

  // Returns the sentence if the event has closed it, as `text` and `hasDoubt`.
  show(event) {
    const { box } = this;
    const isAtEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 80;
    if (!this.line) this.line = box.appendChild(element("p", {}, this.draft));
    const isDraft = event.type === "draft";
    this.draft.textContent = isDraft ? event.text : "";
    if (!isDraft) this.commit(event);
    const sentence = event.final ? this.closeLine() : null;
    if (box.children.length > KEPT_SENTENCES) box.firstChild.remove();
    this.legend.hidden = !box.querySelector(".doubtful");
    if (isAtEnd) box.scrollTop = box.scrollHeight;
    return sentence;
  }

  // Doubtful words that follow one another share a mark. A stop alone is never marked.
  commit({ text, isDoubtful }) {
    const hasWords = WORD.test(text);
    if (!(hasWords && isDoubtful)) {
      this.draft.before(text);
      if (text) this.doubt = null;
    } else if (this.doubt) {
      this.doubt.append(text);
    } else {
      const [lead] = LEADING_STOPS.exec(text);
      this.doubt = element("span", { className: "doubtful", title: "May be wrong" }, text.slice(lead.length));
      this.draft.before(lead, this.doubt);
    }
  }

  closeLine() {
    const { line } = this;
    this.line = null;
    this.doubt = null;
    return { text: line.textContent, hasDoubt: Boolean(line.querySelector(".doubtful")) };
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
      if (event.type === "ready") {
        this.doubtfulBelow = event.doubtful_below;
        this.failures = 0;
        this.onState(0);
      }
      // An event that an older replica stored has no confidence, and the comparison is then false.
      this.onEvent({ ...event, isDoubtful: event.confidence < this.doubtfulBelow });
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
