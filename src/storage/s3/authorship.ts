import { randomUUID } from 'node:crypto';
import { HeadObjectCommand, type HeadObjectOutput, type S3Client } from '@aws-sdk/client-s3';
import { statusOf } from './failures.ts';

const TOKEN = 'tailrace-token';

export interface Address {
  readonly Bucket: string;
  readonly Key: string;
}

/**
 * Tags an upload, so that after a lost reply the caller can tell whether the object is its own. Equal bytes prove
 * nothing.
 */
export class Authorship {
  readonly metadata = { [TOKEN]: randomUUID() };

  constructor(private readonly address: Address) {}

  /** Undefined if there is no object. */
  async isMine(sdk: S3Client): Promise<boolean | undefined> {
    const found = await head(sdk, this.address);
    return found && found.Metadata?.[TOKEN] === this.metadata[TOKEN];
  }
}

/** Undefined if there is no such object, or no such bucket: the reply has no body to say which. */
export async function head(sdk: S3Client, address: Address): Promise<HeadObjectOutput | undefined> {
  try {
    return await sdk.send(new HeadObjectCommand(address));
  } catch (error) {
    if (statusOf(error) === 404) return undefined;
    throw error;
  }
}
