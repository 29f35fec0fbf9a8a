// Builds a transcript from a session's events. It has no side effects and no imports.

const FENCE_LINE = /^\s*(`{3,}|~{3,})(.*)$/gm;

/**
 * Groups `events` by run. An event of another run, or of no run, never splits a run's output: it follows that run.
 * @param {SessionEvent[]} events in `seq` order @returns {Transcript}
 */
export function groupByRun(events) {
  /** @type {Set<BlockGroup>} A group keeps the position at which it was first added. */
  const groups = new Set();
  /** @type {Map<string, RunBuilder>} */
  const runs = new Map();
  /** @type {BlockGroup | undefined} */
  let lastChangedRun;

  events.forEach((event, index) => {
    const isUndo = event.kind === "notice" && event.undo === "applied" && events[index - 1]?.kind !== "rewound";
    if (isUndo && lastChangedRun) lastChangedRun.isUndone = !lastChangedRun.isUndone;
    if (event.run === null) {
      const content = describeEvent(event);
      if (content) groups.add({ id: event.seq, run: null, blocks: [createBlock(content, event)] });
      return;
    }
    const builder = runs.get(event.run) ?? new RunBuilder(event);
    runs.set(event.run, builder);
    builder.applyEvent(event);
    if (event.kind === "run_started" || event.kind === "run_ended") groups.add(builder.group);
    if (event.kind === "changed") lastChangedRun = builder.group;
  });

  const runGroups = [...runs.values()].map(({ group }) => group);
  markRewoundRuns(runGroups, events);
  return { groups: [...groups], queued: runGroups.filter((group) => !groups.has(group)) };
}

class RunBuilder {
  /** @type {Map<string, Block>} The blocks that a later event can update. */
  #blocksByKey = new Map();
  /** @type {(Block & {text: string}) | undefined} The answer's last text block. */
  #answer;
  /** A block that ends a passage of the answer was added after `#answer`. */
  #isAnswerInterrupted = false;

  /** @param {SessionEvent} firstEvent */
  constructor({ seq, run }) {
    /** @type {BlockGroup} */
    this.group = { id: seq, run, blocks: [] };
  }

  /** @param {SessionEvent} event */
  applyEvent(event) {
    const { group } = this;
    switch (event.kind) {
      case "run_queued":
      case "steered": {
        const { text, by, at } = event;
        const isSteer = event.kind === "steered";
        return this.#upsertBlock(isSteer ? `steer ${event.seq}` : "prompt", event, {
          kind: "prompt",
          text,
          by,
          at,
          isSteer,
        });
      }
      case "run_edited":
        return this.#updateBlock("prompt", event, { text: event.text });
      case "run_started":
        return void Object.assign(group, { startedAt: event.at, end: undefined });
      case "text":
        return this.#appendAnswer(event);
      case "thought":
        this.#isAnswerInterrupted = true;
        return appendText(group.blocks, "thought", event);
      case "subagent_text":
        return appendText(this.#getToolChildren(event.parent, event), event.is_thought ? "thought" : "text", event);
      case "tool":
        return this.#applyTool(event);
      case "plan":
        return this.#upsertBlock("plan", event, { kind: "plan", steps: event.steps });
      case "approval_asked":
        return this.#upsertBlock(`approval ${event.approval.id}`, event, {
          kind: "approval",
          approval: event.approval,
        });
      case "approval_settled":
        return this.#updateBlock(`approval ${event.id}`, event, { resolution: event });
      case "changed":
        return void (group.changes = event.changes);
      case "run_ended":
        return this.#endRun(event);
      default: {
        const content = describeEvent(event);
        if (content) group.blocks.push(createBlock(content, event));
        if (event.kind === "file") this.#isAnswerInterrupted = true;
      }
    }
  }

  /** @param {SessionEvent & {text: string}} event */
  #appendAnswer(event) {
    const answer = this.#answer;
    if (answer && (!this.#isAnswerInterrupted || hasOpenFence(answer.text))) {
      Object.assign(answer, { text: answer.text + event.text, version: event.seq });
    } else {
      this.#answer = { kind: "text", text: event.text, id: event.seq, version: event.seq };
      this.group.blocks.push(this.#answer);
    }
    this.#isAnswerInterrupted = false;
  }

  /** @param {SessionEvent & {kind: "tool"}} event */
  #applyTool(event) {
    const { tool } = event;
    const key = `tool ${tool.id}`;
    const siblings = this.#getToolChildren(tool.parent, event);
    if (this.#blocksByKey.has(key)) return this.#updateBlock(key, event, { tool, status: tool.status });
    this.#upsertBlock(key, event, { kind: "tool", tool, status: tool.status, children: [] }, siblings);
  }

  /** Returns the run's own blocks if there is no such tool call. @param {string | undefined} id @param {SessionEvent} event */
  #getToolChildren(id, event) {
    const block = id === undefined ? undefined : this.#blocksByKey.get(`tool ${id}`);
    if (block?.kind !== "tool") return this.group.blocks;
    block.version = event.seq;
    return block.children;
  }

  /** @param {SessionEvent & {kind: "run_ended"}} event */
  #endRun(event) {
    const { seq, at, outcome } = event;
    this.group.end = { seq, at, state: outcome.state };
    for (const block of this.#blocksByKey.values()) {
      block.version = seq;
      if (block.kind === "tool" && ["pending", "in_progress"].includes(block.status)) block.status = "unfinished";
      if (block.kind === "approval") block.resolution ??= { id: block.approval.id, choice: null, by: null };
      if (block.kind !== "plan") continue;
      block.steps = block.steps.map((step) =>
        step.status === "in_progress" ? { ...step, status: "unfinished" } : step,
      );
    }
    if (outcome.state === "failed") this.group.blocks.push(createBlock({ kind: "fault", fault: outcome.fault }, event));
  }

  /** @param {string} key @param {SessionEvent} event @param {BlockContent} content */
  #upsertBlock(key, event, content, siblings = this.group.blocks) {
    if (this.#blocksByKey.has(key)) return this.#updateBlock(key, event, content);
    const block = createBlock(content, event);
    this.#blocksByKey.set(key, block);
    siblings.push(block);
    if (siblings === this.group.blocks) this.#isAnswerInterrupted = true;
  }

  /** @param {string} key @param {SessionEvent} event @param {Partial<BlockContent>} patch */
  #updateBlock(key, { seq }, patch) {
    Object.assign(this.#blocksByKey.get(key) ?? {}, patch, { version: seq });
  }
}

/** @param {BlockContent} content @param {SessionEvent} event @returns {Block} */
function createBlock(content, { seq }) {
  return { ...content, id: seq, version: seq };
}

/** @param {Block[]} blocks @param {"text" | "thought"} kind @param {SessionEvent & {text: string}} event */
function appendText(blocks, kind, event) {
  const last = blocks.at(-1);
  if (last?.kind === kind) Object.assign(last, { text: last.text + event.text, version: event.seq });
  else blocks.push(createBlock({ kind, text: event.text }, event));
}

/** @param {string} markdown */
function hasOpenFence(markdown) {
  let openFence = "";
  for (const [, fence, rest] of markdown.matchAll(FENCE_LINE)) {
    // A line such as ```code``` is inline code.
    if (!openFence) openFence = rest.includes("`") ? "" : fence;
    else if (fence.startsWith(openFence) && !rest.trim()) openFence = "";
  }
  return openFence !== "";
}

/** A rewind that a later one went back past has no effect. @param {BlockGroup[]} runs @param {SessionEvent[]} events */
function markRewoundRuns(runs, events) {
  let lastKeptSeq = Infinity;
  for (const rewind of events.filter((event) => event.kind === "rewound").toReversed()) {
    if (rewind.seq > lastKeptSeq) continue;
    lastKeptSeq = rewind.position.seq;
    for (const run of runs) if (run.end && lastKeptSeq < run.end.seq && run.end.seq < rewind.seq) run.isRewound = true;
  }
}

/** The block of an event that is complete in itself. @param {SessionEvent} event @returns {BlockContent | undefined} */
function describeEvent(event) {
  switch (event.kind) {
    case "notice":
      return { kind: "notice", text: event.text };
    case "tuned":
      return { kind: "notice", text: `${event.text} (${event.by})` };
    case "text":
      return { kind: "text", text: event.text };
    case "file":
      return { kind: "file", path: event.path, bytes: event.bytes, fileId: event.id };
    case "forked":
      return { kind: "fork", session: event.position.session };
    case "spawned":
      return { kind: "status", text: `Started with ${event.agent}` };
    case "bound":
      return { kind: "status", text: `Bound to a thread on ${event.place.account}` };
    case "unbound":
      return { kind: "status", text: "Unbound from its thread" };
    case "reset":
      return { kind: "status", text: "The agent's context was cleared" };
    case "closed":
      return event.fault ? { kind: "fault", fault: event.fault } : { kind: "status", text: "Closed" };
  }
}
