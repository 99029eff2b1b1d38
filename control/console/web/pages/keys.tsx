import { useContext, useState } from "preact/hooks";
import { shellWord } from "../../../../base/text.ts";
import { type Answers, useAnswer } from "../api.ts";
import { Field, Form } from "../parts/fields.tsx";
import { Card, Empty, Heading, Loaded } from "../parts/frame.tsx";
import { Sign, useAttempt, useCanSign } from "../parts/sign.tsx";
import { Command, Status, Time } from "../parts/words.tsx";
import { makePasskey } from "../sign.ts";

function Enrolled({ keys }: { keys: Answers["keys"] }) {
  const canSign = useCanSign();
  if (keys.length === 0)
    return <Empty>No key is enrolled. "belay keygen" makes the first, and that enrols passkeys.</Empty>;
  return (
    <ul class="items">
      {keys.map(({ keyId, name, origin, enrolledAt, enrolledBy }) => (
        <li key={keyId}>
          <div>
            <b>
              <bdi>{name || "unnamed"}</bdi>
            </b>{" "}
            <code class="muted">{keyId}</code>
            <p class="muted">
              {origin ? `A passkey for ${origin}` : "For the command line"}. Enrolled by <bdi>{enrolledBy}</bdi> at{" "}
              <Time at={enrolledAt} />.
            </p>
          </div>
          {origin && canSign && (
            <Sign act="remove-key" request={{ id: keyId }}>
              Remove
            </Sign>
          )}
        </li>
      ))}
    </ul>
  );
}

function NewPasskey({ keys }: { keys: Answers["keys"] }) {
  const [made, setMade] = useState<(Answers["public-key"] & { name: string }) | undefined>(undefined);
  const [{ attempt, isBusy, failure }, canSign] = [useAttempt(), useCanSign()];
  const make = (name = "") => attempt(async () => setMade({ name, ...(await makePasskey(name)) }));
  if (!made)
    return (
      <Form onValues={({ name }) => make(name?.[0])}>
        <Field label="Whose it is, and on what" name="name" placeholder="ada's phone" required maxLength={60} />
        <div class="buttons">
          <button class="primary" aria-disabled={isBusy}>
            Make a passkey
          </button>
          {failure}
        </div>
      </Form>
    );
  const { keyId, publicKey, name } = made;
  return (
    <div class="body" role="status">
      {keys.some((key) => key.keyId === keyId) ? (
        <p class="notice good">It is enrolled, and can sign.</p>
      ) : (
        <div class="decide">
          <p>
            It signs nothing until an approver has enrolled it. Have them run this, and check that it prints{" "}
            <code>{keyId}</code>:
          </p>
          <Command words={`keys add ${shellWord(publicKey)} ${shellWord(`--name=${name}`)}`} />
          {canSign && (
            <div class="buttons">
              <Sign act="enrol" request={{ publicKey, name }}>
                Enrol it with another passkey
              </Sign>
            </div>
          )}
        </div>
      )}
    </div>
  );
}

function Elsewhere({ url, areAllowed }: Answers["status"]["passkeys"]) {
  if (!areAllowed)
    return (
      <Empty>
        Browsers offer passkeys only at an https address with a name, or at localhost. Set BELAY_PUBLIC_URL to one.
      </Empty>
    );
  const isLocal = new URL(url).hostname === "localhost";
  return (
    <Empty>
      Passkeys work at <a href={url}>{url}</a>.{isLocal && " For another address, set BELAY_PUBLIC_URL."}
    </Empty>
  );
}

export function Keys() {
  const passkeys = useContext(Status)?.passkeys;
  const isHere = passkeys?.areAllowed && new URL(passkeys.url).origin === location.origin;
  return (
    <>
      <Heading title="Keys">Who can sign. The gateway holds no key, and checks each signature.</Heading>
      <Loaded reading={useAnswer("keys", {})}>
        {(keys) => (
          <>
            <Card title="Enrolled">
              <Enrolled keys={keys} />
            </Card>
            <Card title="A passkey on this device">
              {isHere ? <NewPasskey keys={keys} /> : passkeys && <Elsewhere {...passkeys} />}
            </Card>
          </>
        )}
      </Loaded>
    </>
  );
}
