import { expect, onTestFinished, test, vi } from "vitest";
import { UsageError } from "../../base/errors.ts";
import { createS3Client } from "../../base/s3-client.ts";
import { DEFAULTS, settingsFrom } from "../../base/settings.ts";
import { Variables } from "../../base/variables.ts";
import { scratchFile } from "../support/folder.ts";

const STORE = "http://127.0.0.1:9000";
const RUN = "run_0123456789abcdef";
const KEYS = { BELAY_S3_ACCESS_KEY_ID: "key", BELAY_S3_SECRET_ACCESS_KEY: "hunter2" };

const s3Of = (env, usual?) =>
  settingsFrom(new Variables({ BELAY_S3_VAULT: "vault", ...env }), { ...DEFAULTS, s3: usual }).s3;

test("the vault turns the store on", () => {
  expect(settingsFrom(new Variables(KEYS))).toMatchObject({ s3: undefined, s3Port: 7900 });
  const typed = { BELAY_S3_VAULT: "s3://vault/", BELAY_S3_ENDPOINT: `${STORE}/`, BELAY_S3_TIMEOUT: "3s" };
  expect(s3Of(typed)).toMatchObject({ vault: "vault", endpoint: STORE, timeoutMs: 3000 });
});

test.each([
  ["BELAY_S3_VAULT", "vault/images", "a bucket's name"],
  ["BELAY_S3_ENDPOINT", "localhost:9000", "a URL such as"],
  ["BELAY_S3_ENDPOINT", "http://key:hunter2@127.0.0.1", "without a login"],
  ["BELAY_S3_ENDPOINT", "http://localhost:7900", "Belay's own address"],
  ["BELAY_S3_SECRET_ACCESS_KEY", "hunter2", "Set both"],
  ["BELAY_S3_REGION", "us east", "a region"],
  ["BELAY_S3_TIMEOUT", "30", "a duration"],
  ["BELAY_S3_DOMAIN", "https://s3.test", "host names"],
])("%s=%s stops the start", (name, value, advice) => {
  const attempt = () => s3Of({ [name]: value });
  for (const expected of [UsageError, name, advice]) expect(attempt).toThrow(expected);
  expect(attempt).not.toThrow("hunter2");
});

test("remembered keys go only to the remembered store, whatever the shell's AWS variables say", () => {
  const usual = s3Of({ ...KEYS, AWS_ENDPOINT_URL: STORE, AWS_REGION: "eu-west-1" });
  expect(usual).toMatchObject({ endpoint: STORE, region: "eu-west-1", accessKeyId: "key" });
  expect(s3Of({ AWS_ENDPOINT_URL: "http://127.0.0.1:1", AWS_REGION: "auto" }, usual)).toEqual(usual);
  expect(s3Of({ BELAY_S3_ENDPOINT: "http://127.0.0.1:1" }, usual)).toEqual({
    endpoint: "http://127.0.0.1:1",
    vault: "vault",
  });
});

test("variables that lead to Belay are not taken for the store's", async () => {
  expect(s3Of({ AWS_ENDPOINT_URL: "http://127.0.0.1:7900" })?.endpoint).toBeUndefined();
  const ofRun = { AWS_ENDPOINT_URL: "http://127.0.0.1:1", AWS_ACCESS_KEY_ID: RUN, AWS_SECRET_ACCESS_KEY: "s" };
  expect(s3Of(ofRun)?.endpoint).toBeUndefined();

  const file = scratchFile("credentials", "[default]\naws_access_key_id=real\naws_secret_access_key=s\n");
  const local = { AWS_SHARED_CREDENTIALS_FILE: file, AWS_CONFIG_FILE: file, AWS_EC2_METADATA_DISABLED: "true" };
  for (const [name, value] of Object.entries({ ...ofRun, ...local, AWS_PROFILE: undefined })) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
  const { config } = createS3Client({ endpoint: STORE, vault: "vault" });
  expect((await config.credentials()).accessKeyId).toBe("real");
});
