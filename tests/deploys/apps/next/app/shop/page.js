import {failIf, name} from '../release';
import Basket from './basket';

export const dynamic = 'force-dynamic';

export default function Shop() {
  failIf('500');
  return <main data-release={name}><Basket/></main>;
}
