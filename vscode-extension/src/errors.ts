import { window } from "vscode";
import { forNotification } from "./text.ts";

/** For work that the user asked for. The sidecar's errors are one line that names the cause. */
export async function showingErrors(work: () => unknown): Promise<void> {
  try {
    await work();
  } catch (error) {
    void window.showErrorMessage(forNotification(`turnfold: ${(error as Error).message}`));
  }
}
