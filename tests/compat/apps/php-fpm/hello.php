<?php echo 'hello ', file_get_contents('php://input');
