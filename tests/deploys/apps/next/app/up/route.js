import {failIf} from '../release';

export function GET() {
  failIf('500');
  return new Response('up');
}
