let tasks: (() => void)[] = [];

/**
 * Runs a task once this turn of the event loop has read all of its sockets. A call runs through more code than a
 * processor keeps at hand, so doing one step for many calls, and then the next step, is far cheaper than taking each
 * call through all of them. It adds no wait: a call that is alone goes on at once.
 */
export function atEndOfTurn(task: () => void): void {
  if (tasks.push(task) === 1) setImmediate(runTasks);
}

function runTasks(): void {
  const due = tasks;
  tasks = [];
  for (const task of due) task();
}
