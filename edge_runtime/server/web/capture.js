// Runs on the audio thread: gathers the microphone into 16-bit blocks of about 40 ms.
registerProcessor("capture", class extends AudioWorkletProcessor {
  block = new Int16Array(128 * Math.round(sampleRate * 0.04 / 128));
  filled = 0;

  process([[channel]]) {
    for (const sample of channel ?? []) {
      this.block[this.filled++] = Math.max(-1, Math.min(1, sample)) * 32767;
      if (this.filled === this.block.length) {
        this.port.postMessage(this.block.slice());
        this.filled = 0;
      }
    }
    return true;
  }
});
