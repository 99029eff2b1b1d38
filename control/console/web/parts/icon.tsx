const PATHS = {
  runs: "M3 12h4l3-7 4 14 3-7h4",
  approvals: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18M12 7v5l3 2",
  manifests: "M6 3h9l4 4v14H6zM9 12h7M9 16h7",
  capabilities: "M8 11a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9M11.5 12.5 20 4M16 8l3 3",
  recovery: "M4 4v5h5M4.5 9A8 8 0 1 1 4 13",
  coverage: "M12 3l8 3v6c0 4-3 7.5-8 9-5-1.5-8-5-8-9V6z",
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14M16 16l5 5",
  keys: "M12 10v5c0 2-.5 4-1.5 6M8 11a4 4 0 0 1 8 0v3c0 2-.3 4-1 6M8 14.5c0 2-.5 3.5-1.3 5M4.5 15.5V11a7.5 7.5 0 0 1 15 0v5",
  more: "M4 7h16M4 12h16M4 17h16",
  sql: "M5 6c0-4 14-4 14 0s-14 4-14 0v12c0 4 14 4 14 0V6M5 12c0 4 14 4 14 0",
  s3: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  mcp: "M9 3v5M15 3v5M6 8h12v4a6 6 0 0 1-12 0zM12 18v3",
  shell: "M5 7l5 5-5 5M12 18h7",
  good: "M5 12.5l4.5 4.5L19 7.5",
  bad: "M6 6l12 12M18 6 6 18",
  warn: "M12 5v9M12 18.5v.1",
  plain: "M6 12h12",
};

export type IconName = keyof typeof PATHS;

export const Icon = ({ name }: { name: IconName }) => (
  <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
    <path d={PATHS[name]} />
  </svg>
);
