import { socketUrl } from "./shared.js";

const KEPT_BLOCKS = 750; // 30 s, while the daemon cannot be reached

// Sends the microphone to a room, and goes on after a dropped connection.
export class Microphone {
  constructor(path, query, { onLevel, onLag, onStatus }) {
    Object.assign(this, { path, query, onLevel, onLag, onStatus, waiting: [] });
  }

  async start() {
    if (!navigator.mediaDevices) throw new Error("A browser gives its microphone only to localhost or over TLS.");
    const audio = { channelCount: 1, noiseSuppression: false };
    this.stream = await navigator.mediaDevices.getUserMedia({ audio }).catch((error) => {
      throw new Error(error.name === "NotAllowedError" ? "The microphone was denied to this page." : `No microphone: ${error.message}`);
    });
    this.context = new AudioContext();
    await this.context.audioWorklet.addModule("/static/capture.js");
    const capture = new AudioWorkletNode(this.context, "capture", { channelCount: 1, channelCountMode: "explicit" });
    capture.port.onmessage = ({ data }) => this.take(data);
    this.context.createMediaStreamSource(this.stream).connect(capture);
    this.connect();
  }

  connect() {
    const socket = (this.socket = new WebSocket(socketUrl(this.path, { ...this.query, rate: this.context.sampleRate })));
    socket.onmessage = ({ data }) => {
      const event = JSON.parse(data);
      if (event.type === "ready") {
        this.sentS = event.start;
        this.onStatus("");
      } else if (event.type === "error") {
        this.onStatus(event.error.message);
      } else if (event.end !== undefined) {
        this.onLag(Math.max(0, this.sentS - event.end));
      }
    };
    socket.onclose = () => {
      this.sentS = undefined;
      if (this.isStopped) return;
      this.onStatus("The room is busy or cannot be reached. Trying again…");
      setTimeout(() => this.isStopped || this.connect(), 1000);
    };
  }

  take(block) {
    const power = block.reduce((sum, sample) => sum + sample * sample, 0) / block.length / 32768 ** 2;
    this.onLevel(10 * Math.log10(power + 1e-10));
    if (this.waiting.push(block) > KEPT_BLOCKS) this.waiting.shift();
    if (this.sentS === undefined || this.socket.readyState !== WebSocket.OPEN) return;
    for (const next of this.waiting.splice(0)) {
      this.socket.send(next);
      this.sentS += next.length / this.context.sampleRate;
    }
  }

  stop() {
    this.isStopped = true;
    this.stream.getTracks().forEach((track) => track.stop());
    this.context.close();
    this.onLevel(-100);
    if (this.socket.readyState === WebSocket.OPEN) this.socket.send(JSON.stringify({ type: "end" }));
    else this.socket.close();
  }
}
