import { JournalResource } from "../journal/resource.ts";
import type { ResourceType } from "../resource.ts";

/** Records behind MCP servers. Their images are the states in the journal, so there is no store to look after. */
class ToolRecords extends JournalResource {
  protected async openDriver() {
    const [{ ToolDriver }, { Connections }, { loadServers }] = await Promise.all([
      import("./driver.ts"),
      import("./connections.ts"),
      import("./declarations.ts"),
    ]);
    return new ToolDriver(new Connections(loadServers(this.site.settings), process.env), this.site.ledger);
  }
}

export const tool: ResourceType = {
  id: "tool",
  entry: "mcp",
  machine: { tool: "mcp.call", preset: "tool-call" },
  open: (site) => new ToolRecords(tool, site),
};
