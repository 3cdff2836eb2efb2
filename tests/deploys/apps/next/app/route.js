import {failIf, name} from './release';

export function GET(request) {
  failIf('500', 'healthy-500');
  return new Response(name, {status: request.nextUrl.searchParams.has('fail') ? 500 : 200});
}
