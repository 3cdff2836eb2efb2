'use client';
import {useState} from 'react';

// The edition is compiled in, so each build gives this script another hash.
export default function Basket() {
  const [items, setItems] = useState(0);
  return <button onClick={() => setItems(items + 1)}>{process.env.NEXT_PUBLIC_EDITION}: {items}</button>;
}
